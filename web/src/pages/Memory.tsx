import type { ComponentChildren } from "preact";
import { LineChart } from "../charts/LineChart";
import { useAnswer } from "../data/useAnswer";
import { Await, Empty } from "../parts/Await";
import { Card } from "../parts/Card";
import { RangePanel, rangeProps } from "../parts/RangePanel";
import { RanksLeftOut } from "../parts/RanksLeftOut";
import { ViewCard } from "../parts/ViewCard";
import type { PageProps } from "./page";
import { groupBy, MetricCharts, seriesLabel } from "./System";

const ADVICE =
  "Each allocation, and the operators that hold the peak, need `stepscope record --detailed A:B`, or a trace taken with `profile_memory=True`.";

/** The children come between the allocator's charts and the sampled ones. */
export function MemoryCharts({ children, ...props }: PageProps & { children?: ComponentChildren }) {
  const { scope } = props;
  const memory = useAnswer(scope, "memory");
  const counters = useAnswer(scope, "counters");
  const sampled =
    counters.answer?.series.filter(({ metric, unit }) => unit === "bytes" && /memory|alloc|reserved/.test(metric)) ??
    [];
  const hosts = groupBy(sampled, ({ host }) => host ?? "");
  return (
    <Await on={{ ...memory, isBusy: memory.isBusy || counters.isBusy }}>
      {({ start, end, series }) => (
        <>
          {series.length + sampled.length > 0 && <RanksLeftOut count={memory.answer?.ranks_left_out} scope={scope} />}
          {series.length > 0 && (
            <Card title="Allocator" note="the peak within each interval">
              <div class="chart-grid fitted">
                {groupBy(series, seriesLabel).map(([title, levels]) => (
                  <div key={title}>
                    <h3>{title}</h3>
                    <LineChart
                      label={`Memory of ${title}`}
                      time={[start, end]}
                      unit="bytes"
                      height={180}
                      lines={levels.map(({ metric, values }) => ({ label: metric.replace("_bytes", ""), values }))}
                      {...rangeProps(props)}
                    />
                  </div>
                ))}
              </div>
            </Card>
          )}
          {children}
          {hosts.map(([host, series]) => (
            <Card key={host} title="Sampled memory" note={host}>
              <MetricCharts series={series} time={[start, end]} {...rangeProps(props)} />
            </Card>
          ))}
          {series.length === 0 && (
            <Card>
              <Empty title="No allocations were traced" advice={ADVICE} />
            </Card>
          )}
        </>
      )}
    </Await>
  );
}

export function MemoryPage(props: PageProps) {
  const { scope } = props;
  return (
    <>
      <MemoryCharts {...props}>
        <ViewCard scope={scope} view="memory" title="Peaks" optional />
        <ViewCard scope={scope} view="memory_by_op" title="By operator" pageSize={12} optional />
      </MemoryCharts>
      <RangePanel {...props} />
    </>
  );
}
