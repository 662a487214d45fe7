import { useEffect, useState } from "preact/hooks";
import { fromSeconds, toSeconds } from "../data/source";
import { useAnswer } from "../data/useAnswer";
import { Await, Empty } from "../parts/Await";
import { Card } from "../parts/Card";
import { RangePanel, rangeProps } from "../parts/RangePanel";
import { Timeline } from "../timeline/Timeline";
import type { PageProps } from "./page";

/** Browsers limit how often the URL may change. */
const SETTLE_MS = 200;

function RanksLeftOut({ count, isFixed }: { count: number; isFixed: boolean }) {
  const remedy = isFixed ? "Make a report with --ranks to see them." : "Choose a rank or a host above to see it.";
  return <p class="note">{`The timeline leaves out the last ${count} ranks. ${remedy}`}</p>;
}

export function TimelineCard(props: PageProps) {
  const { scope, place, move } = props;
  const bands = useAnswer(scope, "bands");
  const [zoom, setZoom] = useState(fromSeconds(place.zoom));
  const [written, setWritten] = useState(place.zoom);
  useEffect(() => {
    if (place.zoom !== written) setZoom(fromSeconds(place.zoom));
  }, [place.zoom]);
  useEffect(() => {
    const timer = setTimeout(() => {
      setWritten(zoom && toSeconds(zoom));
      move({ zoom: zoom && toSeconds(zoom) }, true);
    }, SETTLE_MS);
    return () => clearTimeout(timer);
  }, [zoom]);
  return (
    <Await on={bands}>
      {(answer) =>
        answer.groups.length ? (
          <>
            {answer.ranks_left_out > 0 && <RanksLeftOut count={answer.ranks_left_out} isFixed={scope.source.isFixed} />}
            <Timeline bands={answer} onZoom={setZoom} {...{ scope, zoom, ...rangeProps(props) }} />
          </>
        ) : (
          <Card>
            <Empty
              title="Nothing here has a place in time"
              advice="A timeline needs `stepscope record` or a trace. A Python profile has only totals; see the Python page."
            />
          </Card>
        )
      }
    </Await>
  );
}

export function TimelinePage(props: PageProps) {
  return (
    <>
      <TimelineCard {...props} />
      <RangePanel {...props} />
    </>
  );
}
