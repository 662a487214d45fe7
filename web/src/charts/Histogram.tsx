import { colour } from "../colours";
import { count, measure } from "../format";
import { largest, valueAxis } from "./axes";
import { Plot } from "./Plot";
import { TipRow } from "./Tip";

interface Props {
  label: string;
  low: number;
  width: number;
  counts: number[];
  unit: string;
  /** What is counted. */
  noun: string;
  height: number;
}

export function Histogram({ label, low, width, counts, unit, noun, height }: Props) {
  const edge = (bucket: number) => low + bucket * width;
  return (
    <Plot
      {...{ label, height }}
      cells={counts.length}
      x={{ range: [low, edge(counts.length)], tick: (value) => measure(value, unit) }}
      y={{ ...valueAxis(largest([counts]), "count"), title: noun }}
      paint={(fill) => {
        for (const [i, amount] of counts.entries())
          fill([edge(i + 0.06), edge(i + 0.94)], [0, amount], colour("line-0"));
      }}
      tip={(i) => (
        <TipRow
          label={`${measure(edge(i), unit)} to ${measure(edge(i + 1), unit)}`}
          value={`${count(counts[i])} ${noun.toLowerCase()}`}
        />
      )}
    />
  );
}
