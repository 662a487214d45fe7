// The charts that can be shown alone. python/stepscope/_notebook/chart.py lists the same names.
import type { ComponentChildren, FunctionComponent } from "preact";
import type { Answers } from "../data/answers";
import { useAnswer } from "../data/useAnswer";
import { InputWaits } from "../pages/Input";
import { MemoryCharts } from "../pages/Memory";
import { TensorCores } from "../pages/Operators";
import { Budget, Phases } from "../pages/Overview";
import { Flames } from "../pages/Python";
import type { PageProps } from "../pages/page";
import { Budgets, RanksBySteps } from "../pages/Ranks";
import { Distribution, StepTimes } from "../pages/Steps";
import { HostCharts, Topics, Utilisation } from "../pages/System";
import { LayersChart, LossesChart } from "../pages/Tensors";
import { TimelineCard } from "../pages/Timeline";
import { Await, Empty } from "../parts/Await";
import { Card } from "../parts/Card";

type Chart = FunctionComponent<PageProps>;

/** A chart of one answer. A page leaves out a chart that has no data, but a chart that is alone has to say so. */
function chartOf<Name extends keyof Answers>(
  name: Name,
  parameters: Record<string, string>,
  lack: string,
  draw: (answer: Answers[Name], props: PageProps) => ComponentChildren,
): Chart {
  const nothing = (
    <Card>
      <Empty title={lack} />
    </Card>
  );
  return (props) => <Await on={useAnswer(props.scope, name, parameters)}>{(it) => draw(it, props) || nothing}</Await>;
}

export const CHARTS: Record<string, Chart> = {
  budget: chartOf("overview", {}, "", (overview) => <Budget {...overview} />),
  phases: chartOf(
    "overview",
    {},
    "This source does not show where the job began and ended",
    ({ report: { job } }) =>
      job.initialization_ns !== null && (
        <Card>
          <Phases job={job} />
        </Card>
      ),
  ),
  steps: (props: PageProps) => <StepTimes {...props} />,
  step_histogram: chartOf(
    "steps",
    {},
    "There are too few steps after the warm-up",
    (steps) => steps.histogram && <Distribution steps={steps} />,
  ),
  input: InputWaits,
  utilization: (props) => <HostCharts {...props}>{(charting) => <Utilisation {...charting} />}</HostCharts>,
  system: (props) => <HostCharts {...props}>{(charting) => <Topics {...charting} />}</HostCharts>,
  memory: MemoryCharts,
  ranks: RanksBySteps,
  rank_budgets: chartOf(
    "view",
    { name: "budget" },
    "No training was seen",
    (budget) => budget.rows.length > 0 && <Budgets {...budget} />,
  ),
  tensor_cores: chartOf(
    "view",
    { name: "_tensor_core_use" },
    "No kernels were traced",
    ({ rows }, { scope }) => rows.length > 0 && <TensorCores scope={scope} />,
  ),
  flame_graph: Flames,
  timeline: TimelineCard,
  losses: LossesChart,
  layers: LayersChart,
};
