import { colour, lineColour } from "../colours";
import type { Range } from "../data/answers";
import { duration } from "../format";
import { rowAxis, timeAxis } from "./axes";
import { type Fill, Plot } from "./Plot";
import { TipRow } from "./Tip";

export interface GanttRow {
  label: string;
  bars: [start: number, end: number, name: string][];
}

const CELLS = 1000;

/** Spans over time, a row for each track. Spans that overlap show darker. */
export function Gantt({ label, time, rows }: { label: string; time: Range; rows: GanttRow[] }) {
  const grain = (time[1] - time[0]) / CELLS;
  const { rowAt, axis } = rowAxis(rows, 22);

  function paint(fill: Fill) {
    for (const [i, { bars }] of rows.entries())
      for (const [start, end] of bars)
        fill([start, end], [rows.length - i - 0.9, rows.length - i - 0.1], `${colour(lineColour(i))}99`);
  }

  function tip(cell: number, y: number) {
    const at = time[0] + cell * grain;
    const here = rowAt(y).bars.filter(([start, end]) => start <= at + 2 * grain && end >= at - grain);
    const lines = here
      .slice(0, 8)
      .map(([start, end, name], i) => <TipRow key={i} label={name} value={duration(end - start)} />);
    return lines.length > 0 && lines;
  }

  return (
    <Plot
      {...{ label, paint, tip }}
      cells={CELLS}
      height={22 * rows.length + 34}
      x={timeAxis(time)}
      y={axis}
      link="time"
    />
  );
}
