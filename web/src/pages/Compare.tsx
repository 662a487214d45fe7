import { Stripe } from "../charts/ShareBar";
import { CAUSES } from "../colours";
import type { Comparison } from "../data/answers";
import { toCsv } from "../data/embedded";
import { useAnswer } from "../data/useAnswer";
import { duration, plural } from "../format";
import { Await, Empty } from "../parts/Await";
import { Card, Figures, Legend, Warnings } from "../parts/Card";
import { DataTable } from "../parts/DataTable";
import { Choice } from "../parts/Selectors";
import { Download } from "../parts/ViewCard";
import type { PageProps } from "./page";

const TABLES = [
  ["budget", "Causes"],
  ["ops", "Operators"],
  ["kernels", "Kernels"],
  ["memory", "Peak memory"],
] as const;

function Budgets({ budget, per }: Comparison) {
  const rows = Object.keys(CAUSES).flatMap((cause) => budget.rows.filter(([name]) => name === cause));
  const sides = ["Before", "After"].map((title, side) => {
    const parts = rows.map((row) => ({ label: String(row[0]), colour: String(row[0]), time: Number(row[side + 1]) }));
    const total = parts.reduce((sum, { time }) => sum + time, 0);
    return { title, total, shares: parts.map((part) => ({ ...part, share: part.time / total })) };
  });
  const longest = Math.max(...sides.map(({ total }) => total));
  return (
    <Card title="Time budget" note={`for each ${per}`}>
      <div class="stripes">
        {sides.flatMap(({ title, total, shares }) => [
          <span key={title}>
            {title}, {duration(total)}
          </span>,
          <Stripe key={`${title} bar`} shares={shares} length={total / longest} />,
        ])}
      </div>
      <div class="legends">
        <Legend entries={rows.map(([cause]) => [String(cause), String(cause)])} />
      </div>
    </Card>
  );
}

function describe(label: string, { step_ns, steps, ranks }: Comparison["before"]): [string, string | false, string] {
  return [label, step_ns !== null && duration(step_ns), `${plural(steps, "step")}, ${plural(ranks, "rank")}`];
}

export function ComparePage({ scope, about, runs, place, move }: PageProps) {
  const baseline = place.baseline ?? runs.find((run) => run !== about.run);
  const comparison = useAnswer(scope, "compare", baseline ? { baseline } : null);
  if (!baseline)
    return (
      <Card>
        <Empty
          title="There is only one run here"
          advice="Serve a folder that holds two, or name both: `stepscope serve runs/before runs/after`."
        />
      </Card>
    );
  return (
    <>
      <div class="toolbar start">
        <Choice label="Before" value={baseline} choices={runs} onChange={(baseline) => move({ baseline })} />
        <button type="button" aria-label="Swap the runs" onClick={() => move({ baseline: about.run, run: baseline })}>
          ⇄
        </button>
        <Choice label="After" value={about.run} choices={runs} onChange={(run) => move({ run, baseline })} />
      </div>
      <Await on={comparison}>
        {(answer) => (
          <>
            <section class="card verdict" aria-label="Verdict">
              <p>
                {answer.verdict} <span>{answer.detail}</span>
              </p>
              <div class="job">
                <Figures figures={[describe("A step before", answer.before), describe("A step after", answer.after)]} />
              </div>
            </section>
            <Warnings warnings={answer.warnings} />
            {answer.budget.rows.length > 0 && <Budgets {...answer} />}
            {TABLES.filter(([name]) => answer[name].rows.length).map(([name, title]) => (
              <Card
                key={name}
                title={title}
                note={`${name === "memory" ? "" : `for each ${answer.per}; `}the largest change first`}
                tools={<Download name={`${name}-compared`} fetch={async () => toCsv(answer[name])} />}
              >
                <DataTable table={answer[name]} pageSize={10} />
              </Card>
            ))}
          </>
        )}
      </Await>
    </>
  );
}
