import type { Range } from "../data/answers";
import { fromSeconds, toSeconds } from "../data/source";
import { useAnswer } from "../data/useAnswer";
import { duration, moment } from "../format";
import type { PageProps } from "../pages/page";
import { lasting, linkTo } from "../place";
import { Await, Empty } from "./Await";
import { DataTable } from "./DataTable";

/** What ties a page's charts to the range in the URL. */
export function rangeProps({ place, move }: PageProps) {
  return {
    range: fromSeconds(place.range),
    onRange: (range?: Range) => move({ range: range && toSeconds(range) }, true),
  };
}

const PARTS = [
  { name: "steps", title: "Steps", none: "No step ran in this range" },
  { name: "ops", title: "Operators", none: "No operator was traced in this range", sort: "-self_ns" },
  { name: "functions", title: "Functions", none: "No function was seen in this range", sort: "-self_ns" },
] as const;

/** What ran in the range that was dragged over. A chart that is alone has no other pages to lead to. */
export function RangePanel({ scope, place, move, isAlone }: PageProps & { isAlone?: boolean }) {
  const dragged = fromSeconds(place.range);
  const activity = useAnswer(scope, "activity", dragged ? { time: place.range } : null);
  if (!dragged) return null;
  const [start, end] = scope.source.isFixed && activity.answer ? [activity.answer.start, activity.answer.end] : dragged;
  return (
    <section class="range-panel" aria-label="Selected range">
      <div class="card-head">
        <h2>
          {moment(start, (end - start) / 50)} to {moment(end, (end - start) / 50)}
        </h2>
        <span class="note">
          {duration(end - start)}
          {scope.source.isFixed && ", rounded out to the time ranges saved in this file"}
        </span>
        {!scope.source.isFixed && !isAlone && (
          <button type="button" onClick={() => move({ time: place.range, range: undefined, zoom: undefined })}>
            Limit all pages to this range
          </button>
        )}
        {!isAlone && (
          <a class="button" href={linkTo({ page: "timeline", ...lasting(place), zoom: place.range })}>
            Show in the timeline
          </a>
        )}
        <button type="button" aria-label="Clear the range" onClick={() => move({ range: undefined }, true)}>
          ✕
        </button>
      </div>
      <Await on={activity}>
        {(answer) => (
          <div class="range-parts">
            {PARTS.map(({ name, title, none, ...options }) => (
              <section key={name} aria-label={`${title} in the range`}>
                <h3>{title}</h3>
                {answer[name].rows.length ? (
                  <DataTable table={answer[name]} pageSize={5} {...options} />
                ) : (
                  <Empty title={none} />
                )}
              </section>
            ))}
          </div>
        )}
      </Await>
    </section>
  );
}
