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
  /** The last bucket also holds all that lies beyond it. */
  is_open?: boolean;
  unit: string;
  /** What is counted. */
  noun: string;
  height: number;
}

export function Histogram({ label, low, width, counts, is_open, unit, noun, height }: Props) {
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
          label={`${measure(edge(i), unit)} ${is_open && i === counts.length - 1 ? "or more" : `to ${measure(edge(i + 1), unit)}`}`}
          value={`${count(counts[i])} ${noun.toLowerCase()}`}
        />
      )}
    />
  );
}
