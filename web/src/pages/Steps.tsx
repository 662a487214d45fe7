import { Histogram } from "../charts/Histogram";
import { StepChart } from "../charts/StepChart";
import { useAnswer } from "../data/useAnswer";
import { count, duration } from "../format";
import { Await, Empty } from "../parts/Await";
import { Card, Figures, Tabs } from "../parts/Card";
import { RangePanel, rangeProps } from "../parts/RangePanel";
import { MoreViews, ViewCard } from "../parts/ViewCard";
import type { PageProps } from "./page";

export const DRAG_HINT = "drag over a range to see what ran in it";

export function StepsPage(props: PageProps) {
  const { scope, place, move } = props;
  const steps = useAnswer(scope, "steps", { mode: place.mode });
  const modes = (place.mode || steps.answer?.has_other_mode) && (
    <Tabs
      label="Mode"
      choices={[
        ["", "Training"],
        ["eval", "Validation"],
      ]}
      value={place.mode ?? ""}
      onChange={(mode) => move({ mode })}
    />
  );
  return (
    <Await on={steps}>
      {(answer) =>
        answer.count === 0 ? (
          <Card tools={modes}>
            <Empty title="No steps were found" advice={answer.empty} />
          </Card>
        ) : (
          <>
            <Card
              title="Step time by cause"
              note={`${answer.ranks.length > 1 ? "the mean rank; " : ""}${DRAG_HINT}`}
              tools={modes}
            >
              <StepChart steps={answer} height={270} {...rangeProps(props)} />
            </Card>
            {answer.histogram && (
              <Card title="Distribution" note="warm-up and profiled steps left out">
                <div class="beside">
                  <Figures
                    figures={[
                      ["Median", duration(answer.median ?? 0)],
                      ["95th percentile", duration(answer.p95 ?? 0)],
                      ["Longest", duration(answer.longest ?? 0)],
                      ["Outliers", !place.mode && count(answer.outlier_count)],
                    ]}
                  />
                  <div>
                    <Histogram
                      label="Histogram of step time"
                      unit="duration"
                      noun="Steps"
                      height={160}
                      {...answer.histogram}
                    />
                  </div>
                </div>
              </Card>
            )}
            <MoreViews scope={scope} titles={{ outliers: "Outliers" }} />
            <ViewCard scope={scope} view="steps" title="Every step" pageSize={10} />
            <MoreViews scope={scope} titles={{ epochs: "Epochs", trends: "Trends" }} />
            <RangePanel {...props} />
          </>
        )
      }
    </Await>
  );
}
