import { lineColour } from "../colours";
import type { Range, Values } from "../data/answers";
import { measure, moment } from "../format";
import { Legend } from "../parts/Card";
import { largest, timeAxis, valueAxis } from "./axes";
import { Plot, type RangeProps } from "./Plot";
import { TipRow } from "./Tip";

const MOST_NAMED = 8;

interface Props extends RangeProps {
  label: string;
  time: Range;
  unit: string | null;
  lines: { label: string; values: Values }[];
  height?: number;
}

/** Series over time. All such charts on a page share their cursor. */
export function LineChart({ time, unit, lines, height = 140, ...plotting }: Props) {
  const coloured = lines.map((line, i) => ({ ...line, colour: lineColour(i) }));
  const cells = lines[0].values.length;
  const grain = (time[1] - time[0]) / cells;
  const all = lines.map(({ values }) => values);
  const lowest = -largest(all.map((values) => values.map((value) => -(value ?? 0))));

  function tip(cell: number) {
    const known = coloured.filter(({ values }) => values[cell] !== null);
    if (known.length > MOST_NAMED) known.sort((a, b) => Number(b.values[cell]) - Number(a.values[cell]));
    return (
      <>
        <TipRow label={moment(time[0] + (cell + 0.5) * grain, grain)} value="" />
        {known.slice(0, MOST_NAMED).map(({ label, colour, values }) => (
          <TipRow key={label} {...{ label, colour }} value={measure(Number(values[cell]), unit)} />
        ))}
      </>
    );
  }

  return (
    <>
      <Plot
        {...{ ...plotting, height, cells, tip }}
        x={timeAxis(time)}
        y={valueAxis(largest(all), unit, lowest || 0)}
        lines={coloured}
        link="time"
      />
      <div class="legends">
        <Legend
          entries={coloured.slice(0, MOST_NAMED).flatMap(({ colour, label }) => (label ? [[colour, label]] : []))}
        />
        {lines.length > MOST_NAMED && <span>and {lines.length - MOST_NAMED} more</span>}
      </div>
    </>
  );
}
