import { colour, lineColour } from "../colours";
import type { Range } from "../data/answers";
import { duration } from "../format";
import { Legend } from "../parts/Card";
import { largest, timeAxis, valueAxis } from "./axes";
import { type Fill, Plot } from "./Plot";
import { TipRow } from "./Tip";

export type Stem = [start: number, duration: number, group: string, name: string];

const CELLS = 1000;

/** Each span as a bar at its start, as high as it is long. */
export function Stems({ label, time, stems }: { label: string; time: Range; stems: Stem[] }) {
  const grain = (time[1] - time[0]) / CELLS;
  const groups = [...new Set(stems.map(([, , group]) => group))];
  const colourOf = (group: string) => lineColour(groups.indexOf(group));

  function paint(fill: Fill) {
    for (const [start, length, group] of stems)
      fill([start, start + 0.9 * length], [0, length], `${colour(colourOf(group))}cc`);
  }

  function tip(cell: number) {
    const at = time[0] + cell * grain;
    const here = stems.filter(([start, length]) => start <= at + 2 * grain && start + length >= at - grain).slice(0, 8);
    const lines = here.map(([, length, group, name], i) => (
      <TipRow key={i} colour={colourOf(group)} label={name} value={duration(length)} />
    ));
    return lines.length > 0 && lines;
  }

  const y = valueAxis(largest([stems.map(([, length]) => length)]), "duration");
  return (
    <>
      <Plot {...{ label, paint, tip, y }} cells={CELLS} height={220} x={timeAxis(time)} />
      <div class="legends">
        <Legend entries={groups.map((group) => [colourOf(group), group])} />
      </div>
    </>
  );
}
