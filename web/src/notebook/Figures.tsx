// Charts whose data Python has worked out and put into the page. python/stepscope/_notebook/figures.py has the other
// side. Times are nanoseconds from the start of the data.
import { useState } from "preact/hooks";
import { timeAxis } from "../charts/axes";
import { Gantt, type GanttRow } from "../charts/Gantt";
import { Heatmap } from "../charts/Heatmap";
import { Histogram } from "../charts/Histogram";
import { LineChart } from "../charts/LineChart";
import type { RangeProps } from "../charts/Plot";
import { type Stem, Stems } from "../charts/Stems";
import { useChosenTheme } from "../colours";
import type { Range, Values } from "../data/answers";
import { moment } from "../format";
import { Empty } from "../parts/Await";
import { Card, Tabs } from "../parts/Card";

type Figure = { title: string } & (
  | { kind: "histogram"; low: number; width: number; counts: number[]; unit: string; noun: string }
  | { kind: "line"; values: Values; unit: string }
  | { kind: "heatmap"; rows: { label: string; values: Values }[]; height: number }
  | { kind: "stems"; stems: Stem[] }
  | { kind: "gantt"; rows: GanttRow[] }
);

interface Tab {
  title: string;
  time: Range;
  figures: Figure[];
  /** For each edge of the time axis's equal cells, the index of the first sample from there on. */
  indexes: number[] | null;
}

export interface Sheet {
  title: string;
  note: string;
  tabs: Tab[];
}

function Drawn({ figure, time, ...ranging }: { figure: Figure; time: Range } & RangeProps) {
  const label = figure.title;
  switch (figure.kind) {
    case "histogram":
      return <Histogram {...figure} label={label} height={130} />;
    case "line":
      return (
        <LineChart
          {...{ label, time, ...ranging }}
          unit={figure.unit}
          lines={[{ label: "", values: figure.values }]}
          height={110}
        />
      );
    case "heatmap": {
      const grain = (time[1] - time[0]) / figure.rows[0].values.length;
      return (
        <Heatmap
          {...{ label, rows: figure.rows, rowsHeight: figure.height }}
          x={timeAxis(time)}
          scale={[0, 100]}
          unit="percent"
          cellTitle={(cell) => moment(time[0] + cell * grain, grain)}
        />
      );
    }
    case "stems":
      return <Stems {...{ label, time }} stems={figure.stems} />;
    case "gantt":
      return <Gantt {...{ label, time }} rows={figure.rows} />;
  }
}

function describeSelection(indexes: number[], [start, end]: Range, range?: Range): string {
  if (!range) return "Drag over a chart to see its samples' indexes";
  const cells = indexes.length - 1;
  const at = (time: number) =>
    indexes[Math.min(Math.max(Math.round(((time - start) / (end - start)) * cells), 0), cells)];
  const [first, last] = [at(range[0]), at(range[1]) - 1];
  return first > last ? "No sample is in that range" : `Selected index range: [${first}, ${last}]`;
}

export function Figures({ sheet: { title, note, tabs } }: { sheet: Sheet }) {
  const [shown, setShown] = useState("0");
  const [range, setRange] = useState<Range>();
  useChosenTheme(undefined);
  const { time, figures, indexes } = tabs[Number(shown)];
  const tools = tabs.length > 1 && (
    <Tabs label="Range" choices={tabs.map((tab, i) => [String(i), tab.title])} value={shown} onChange={setShown} />
  );
  return (
    <main class="alone">
      <Card {...{ title, note, tools }}>
        {indexes && <output class="picked">{describeSelection(indexes, time, range)}</output>}
        {figures.length === 0 && <Empty title="Nothing matches in this range" />}
        <div key={shown} class={figures[0]?.kind === "histogram" ? "figure-grid tiled" : "figure-grid"}>
          {figures.map((figure) => (
            <div key={figure.title}>
              <h3 title={figure.title}>{figure.title}</h3>
              <Drawn {...{ figure, time, range }} onRange={indexes ? setRange : undefined} />
            </div>
          ))}
        </div>
      </Card>
    </main>
  );
}
