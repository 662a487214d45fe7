import { useEffect, useMemo, useState } from "preact/hooks";
import type { RangeProps } from "../charts/Plot";
import { TipRow } from "../charts/Tip";
import type { Bands, Hit, Range } from "../data/answers";
import { type Box, decodeBands } from "../data/boxes";
import { type Scope, toSeconds } from "../data/source";
import { useAnswer } from "../data/useAnswer";
import { duration, percent } from "../format";
import { Legend } from "../parts/Card";
import { BoxCanvas, type Pane } from "./BoxCanvas";
import { boxTitle, Details } from "./Details";
import { type Frame, LANE_HEIGHT, type Selected } from "./painting";
import { layOutRows, PATH_ROW, paintArrows, paintCounter, paintPath, readPath, type TimelineRow } from "./rows";
import { Search } from "./Search";
import { around, confine, zoomed } from "./viewport";

/** Rows are fetched in blocks of this height, so that scrolling seldom has to ask. */
const BLOCK = 200;

function useContent(scope: Scope, rows: TimelineRow[], view: Range, pane: Pane | undefined) {
  const top = Math.floor((pane?.top ?? 0) / BLOCK - 0.5) * BLOCK;
  const bottom = top + (pane?.height ?? 0) + 2 * BLOCK;
  const near = pane ? rows.filter((row) => row.top + row.height > top && row.top < bottom) : [];
  const laneAt = (row: TimelineRow, y: number) =>
    Math.min(Math.max(Math.floor((y - row.top) / LANE_HEIGHT), 0), row.depth ?? 0);
  const bands = near
    .flatMap((row) => (row.depth ? [`${row.id}:${laneAt(row, top)}:${laneAt(row, bottom)}`] : []))
    .join(" ");
  const series = near.flatMap((row) => (row.isCounter ? [row.id] : [])).join(" ");
  const [time, pixels] = [toSeconds(view), Math.round(pane?.width ?? 0)];
  return {
    timeline: useAnswer(scope, "timeline", bands ? { bands, time, pixels } : null),
    counters: useAnswer(scope, "counters", series ? { series, time, bins: Math.ceil(pixels / 2) } : null),
  };
}

const tip = (box: Box) => (
  <>
    <b>{boxTitle(box)}</b>
    <TipRow label={box.id < 0 ? `${percent(box.fill)} busy` : box.kind} value={duration(box.duration)} />
  </>
);

const KINDS: [string, string][] = ["operator", "python", "runtime", "kernel"].map((kind) => [`kind-${kind}`, kind]);

const PATH_ENTRY: [string, string] = ["critical", "on the critical path"];

interface Props extends RangeProps {
  scope: Scope;
  bands: Bands;
  zoom?: Range;
  onZoom(zoom?: Range): void;
}

export function Timeline({ scope, bands, zoom, onZoom, ...ranging }: Props) {
  const { isFixed } = scope.source;
  const wholeRun = { ...scope, selection: {} };
  const extent: Range = [bands.start, bands.end];
  const view = confine(zoom ?? extent, extent);
  const [pane, setPane] = useState<Pane>();
  const [opened, setOpened] = useState<Record<string, boolean>>({});
  const [selected, setSelected] = useState<Selected>();
  const [search, setSearch] = useState("");
  const [hasArrows, setArrows] = useState(false);
  const [pathTime, setPathTime] = useState<string>();

  const laidOut = useMemo(() => layOutRows(bands.groups, opened, Boolean(pathTime)), [bands, opened, pathTime]);
  const { timeline, counters } = useContent(scope, laidOut, view, pane);
  const pathTable = useAnswer(
    isFixed ? wholeRun : scope,
    "view",
    pathTime ? { name: "critical_path", ...(isFixed ? { part: "timeline" } : { time: pathTime, limit: 20000 }) } : null,
  );
  const path = useMemo(() => (pathTable.answer ? readPath(pathTable.answer) : []), [pathTable.answer]);
  const isSpan =
    selected && selected.band !== PATH_ROW && selected.box.id >= 0 && !/^(step|budget)$/.test(selected.box.kind);
  const span = useAnswer(scope, "span", isSpan ? { band: selected.band, id: selected.box.id } : null);
  const detail = useAnswer(wholeRun, "timeline", isFixed ? { part: "detail" } : null).answer;

  const rows = laidOut.map((row): TimelineRow => {
    const [readings, boxes] = [counters.answer, timeline.answer && decodeBands(timeline.answer).get(row.id)];
    const series = row.isCounter && readings?.series.find(({ id }) => id === row.id);
    if (readings && series) return { ...row, paint: (frame, top) => paintCounter(frame, top, readings, series) };
    return { ...row, lanes: row.id === PATH_ROW ? [path] : boxes?.slice(0, row.depth) };
  });

  // The path may be of a step that is out of view.
  useEffect(() => {
    const [first, last] = [path[0], path.at(-1)];
    if (last && (first.start > view[1] || last.start < view[0])) onZoom([first.start, last.start + last.duration]);
  }, [path[0]?.start]);

  function overlay(frame: Frame) {
    const byId = new Map(rows.map((row) => [row.id, row]));
    paintPath(frame, rows, path);
    const isInView = (time: number) => time >= view[0] && time <= view[1];
    if (hasArrows)
      paintArrows(
        frame,
        byId,
        timeline.answer?.arrows.filter((arrow) => isInView(arrow[6])).slice(0, 1500) ?? [],
        0.35,
      );
    if (!span.isBusy) paintArrows(frame, byId, span.answer?.arrows ?? [], 0.9);
  }

  function showHit({ band, ...hit }: Hit) {
    const group = bands.groups.find((group) => group.bands.some(({ id }) => id === band));
    const isHidden = hit.lane >= (rows.find(({ id }) => id === band)?.depth ?? 0);
    if (isHidden) setOpened({ ...opened, [band]: true, [`group ${group?.bands[0].id}`]: true });
    setSelected({ band, box: { ...hit, fill: 1 } });
    onZoom(confine(around(hit, 4), detail ? [detail.start, detail.end] : extent));
  }

  const error = timeline.error ?? counters.error ?? pathTable.error;
  const causes = new Set(timeline.answer?.names.flatMap(([, , cause]) => (cause ? [cause] : [])));
  const kinds = KINDS.filter(([, kind]) => timeline.answer?.names.some((name) => name[1] === kind && !name[2]));
  return (
    <section
      class="card timeline-card"
      aria-busy={!pane || timeline.isBusy || counters.isBusy || pathTable.isBusy || span.isBusy}
    >
      <div class="card-head">
        <Search
          {...{ scope }}
          text={search}
          onText={setSearch}
          from={selected?.box.start ?? view[0] - 1}
          onHit={showHit}
        />
        <button type="button" aria-pressed={hasArrows} onClick={() => setArrows(!hasArrows)}>
          Launch arrows
        </button>
        <button
          type="button"
          title={isFixed ? "Of the middle step" : "Of the step in the middle of the view"}
          aria-pressed={Boolean(pathTime)}
          onClick={() => setPathTime(pathTime ? undefined : toSeconds([(view[0] + view[1]) / 2, extent[1]]))}
        >
          Critical path
        </button>
        <button type="button" aria-label="Zoom out" onClick={() => onZoom(confine(zoomed(view, 2, 0.5), extent))}>
          −
        </button>
        <button type="button" aria-label="Zoom in" onClick={() => onZoom(zoomed(view, 0.5, 0.5))}>
          +
        </button>
        <button type="button" onClick={() => onZoom(undefined)}>
          Fit
        </button>
      </div>
      {error && <p class="notice">{error.message}</p>}
      {pathTable.answer && (path.length === 0 || pathTable.answer.cut) && (
        <p class="notice">
          {path.length ? "Only the start of the critical path is shown." : "No step was found from here on."}
        </p>
      )}
      {isFixed && timeline.answer?.exact === false && (
        <p class="notice">
          To stay small, this file merges short spans{timeline.answer.cut && " and leaves out the last tracks"}, and
          does not search them.{" "}
          {detail && (
            <button type="button" class="link" onClick={() => onZoom([detail.start, detail.end])}>
              Go to the {duration(detail.end - detail.start)} that it holds in full detail
            </button>
          )}
        </p>
      )}
      <div class="timeline-body">
        <BoxCanvas
          label="Timeline"
          onView={onZoom}
          onSelect={setSelected}
          onPane={setPane}
          onToggle={(row) => setOpened({ ...opened, [row.id]: !row.isOpen })}
          {...{ rows, extent, view, selected, search, tip, overlay, ...ranging }}
        />
        {selected && (
          <Details
            box={selected.box}
            span={span.isBusy ? undefined : span.answer}
            onZoom={() => onZoom(confine(around(selected.box, 0.2), extent))}
            onClose={() => setSelected(undefined)}
          />
        )}
      </div>
      <div class="legends flush">
        <Legend
          entries={[
            ...[...causes].sort().map((cause): [string, string] => [cause, cause]),
            ...kinds,
            ...(path.length ? [PATH_ENTRY] : []),
          ]}
        />
        <span>
          <kbd>W</kbd> <kbd>S</kbd> or Ctrl+wheel zoom · <kbd>A</kbd> <kbd>D</kbd> or drag pan · Shift+drag selects
        </span>
      </div>
    </section>
  );
}
