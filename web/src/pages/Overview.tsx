import { ShareBar } from "../charts/ShareBar";
import { StepChart } from "../charts/StepChart";
import { CAUSES } from "../colours";
import type { Job, Overview } from "../data/answers";
import { useAnswer } from "../data/useAnswer";
import { count, duration, number, percent, speedup } from "../format";
import { Await, Empty, Prose } from "../parts/Await";
import { Card, Figures, Warnings } from "../parts/Card";
import { FindingCard } from "../parts/Finding";
import { RangePanel, rangeProps } from "../parts/RangePanel";
import type { PageProps } from "./page";

const BASES: Record<string, string> = {
  host: "timed on the host",
  device_events: "timed by device events",
  device_trace: "timed by the device's trace",
};

function JobFigures({ job, step, gain }: { job: Job; step: number | null; gain: number | null }) {
  return (
    <Figures
      figures={[
        ["Median step", step !== null && job.steps > 0 && duration(step)],
        ["Throughput", job.samples_per_s !== null && number(job.samples_per_s), "samples/s"],
        ["Tokens", job.tokens_per_s !== null && number(job.tokens_per_s), "per second"],
        ["Model FLOPs utilisation", job.mfu !== null && percent(job.mfu)],
        ["Steps", count(job.steps)],
        ["Training loop", job.training_ns !== null && duration(job.training_ns)],
        ["Ranks", count(job.ranks)],
        ["Status", job.status],
        ["With all fixes", gain !== null && speedup(gain), "faster"],
      ]}
    />
  );
}

function Phases({ job }: { job: Job }) {
  const phases = [
    { label: "initialization", colour: "phase-0", time: job.initialization_ns, note: "before the first step" },
    { label: "training", colour: "phase-1", time: job.training_ns, note: "the loop" },
    { label: "finalization", colour: "phase-2", time: job.finalization_ns, note: "after the loop" },
  ].flatMap(({ time, ...phase }) => (time === null ? [] : [{ ...phase, time }]));
  const total = phases.reduce((sum, { time }) => sum + time, 0);
  return (
    <Card title="Job phases" note={job.origin && `started ${job.origin.slice(0, 19).replace("T", " ")} UTC`}>
      <ShareBar shares={phases.map((phase) => ({ ...phase, share: phase.time / total }))} />
    </Card>
  );
}

function Budget({ report, budget_ns }: Overview) {
  const shares = Object.entries(report.budget).map(([label, share]) => ({
    label,
    share,
    colour: label,
    time: share * budget_ns,
    note: CAUSES[label],
  }));
  return (
    <Card title="Time budget" note={`${BASES[report.budget_basis]}${report.job.ranks > 1 ? "; the mean rank" : ""}`}>
      {shares.length ? (
        <ShareBar shares={shares} />
      ) : (
        <Empty
          title="No training was seen"
          advice="Record a job with `stepscope record -- python train.py`, or select more of this one."
        />
      )}
    </Card>
  );
}

export function OverviewPage(props: PageProps) {
  const overview = useAnswer(props.scope, "overview");
  const steps = useAnswer(props.scope, "steps");
  return (
    <Await on={{ ...overview, isBusy: overview.isBusy || steps.isBusy }}>
      {(answer) => {
        const { job, findings, warnings, sources } = answer.report;
        const isWholeJob = job.initialization_ns !== null;
        const chart = steps.answer && steps.answer.count > 1 && (
          <Card title="Step time">
            <StepChart steps={steps.answer} height={isWholeJob ? 150 : 190} {...rangeProps(props)} />
          </Card>
        );
        return (
          <>
            <section class={`card verdict ${findings[0]?.severity ?? "info"}`} aria-label="Verdict">
              <p>
                <Prose text={answer.verdict} />
              </p>
              <JobFigures job={job} step={answer.step_ns} gain={answer.report.combined_speedup} />
            </section>
            {job.ending && job.ending.kind !== "finished" && <p class="notice failure">The job {job.ending.summary}</p>}
            <Warnings warnings={warnings} />
            <div class="columns">
              <Budget {...answer} />
              {isWholeJob ? <Phases job={job} /> : chart}
            </div>
            {findings.map((finding, i) => (
              <FindingCard key={i} finding={finding} excerpt={answer.excerpts[i]} place={props.place} />
            ))}
            {isWholeJob && chart}
            <p class="note sources">
              Read from {sources[0]?.path} ({sources[0]?.format})
              {sources.length > 1 && ` and ${sources.length - 1} more`}
            </p>
            <RangePanel {...props} />
          </>
        );
      }}
    </Await>
  );
}
