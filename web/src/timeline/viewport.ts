import type { Range } from "../data/answers";
import { type Box, firstEndingAfter } from "../data/boxes";
import { LANE_HEIGHT, ROW_PADDING, type Row, type Selected } from "./painting";

const SHORTEST_NS = 100;

export function confine([start, end]: Range, extent: Range): Range {
  const length = Math.min(Math.max(end - start, SHORTEST_NS), extent[1] - extent[0]);
  const first = Math.min(Math.max(start, extent[0]), extent[1] - length);
  return [first, first + length];
}

/** `pivot` is the share of the width that keeps still. */
export function zoomed([start, end]: Range, factor: number, pivot: number): Range {
  const length = Math.max((end - start) * factor, SHORTEST_NS);
  const first = start + pivot * (end - start - length);
  return [first, first + length];
}

export const panned = ([start, end]: Range, share: number): Range => [
  start + share * (end - start),
  end + share * (end - start),
];

export const around = ({ start, duration }: Pick<Box, "start" | "duration">, margin: number): Range => [
  start - margin * Math.max(duration, SHORTEST_NS),
  start + duration + margin * Math.max(duration, SHORTEST_NS),
];

/** `y` is from the top of the rows; `slack` is the time by which a thin box may be missed. */
export function boxAt(rows: Row[], time: number, y: number, slack: number): Selected | undefined {
  const row = rows.find(({ top, height }) => y >= top && y < top + height);
  const lane = row?.lanes?.[Math.floor((y - row.top - ROW_PADDING) / LANE_HEIGHT)] ?? [];
  for (const reach of [0, slack]) {
    const box = lane[firstEndingAfter(lane, time - reach)];
    if (row && box && box.start <= time + reach) return { band: row.id, box };
  }
}

/** The box that an arrow key leads to: the next in the lane, or the nearest in the next lane that has one in view. */
export function neighbour(rows: Row[], view: Range, from: Selected | undefined, key: string): Selected | undefined {
  const lanes = rows.flatMap(({ id, lanes = [] }) => lanes.map((boxes, lane) => ({ band: id, lane, boxes })));
  const at = lanes.findIndex(({ band, lane }) => band === from?.band && lane === from.box.lane);
  if (from && at >= 0 && (key === "ArrowLeft" || key === "ArrowRight")) {
    const { boxes } = lanes[at];
    const { start } = from.box;
    const box = key === "ArrowLeft" ? boxes.findLast((b) => b.start < start) : boxes.find((b) => b.start > start);
    return box ? { band: from.band, box } : from;
  }
  const time = Math.max(from?.box.start ?? 0, view[0]) + 1;
  for (const { band, boxes } of key === "ArrowUp" && at >= 0 ? lanes.slice(0, at).reverse() : lanes.slice(at + 1)) {
    const box = boxes[firstEndingAfter(boxes, time)];
    if (box && box.start <= view[1]) return { band, box };
  }
  return from;
}
