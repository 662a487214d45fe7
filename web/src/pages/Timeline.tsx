import { useEffect, useState } from "preact/hooks";
import { fromSeconds, toSeconds } from "../data/source";
import { useAnswer } from "../data/useAnswer";
import { Await, Empty } from "../parts/Await";
import { Card } from "../parts/Card";
import { RangePanel, rangeProps } from "../parts/RangePanel";
import { RanksLeftOut } from "../parts/RanksLeftOut";
import { Timeline } from "../timeline/Timeline";
import type { PageProps } from "./page";

/** Browsers limit how often the URL may change. */
const SETTLE_MS = 200;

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
            <RanksLeftOut count={answer.ranks_left_out} scope={scope} />
            <Timeline bands={answer} onZoom={setZoom} {...{ scope, zoom, ...rangeProps(props) }} />
          </>
        ) : (
          <Card>
            <Empty
              title="This run has no timed events"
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
