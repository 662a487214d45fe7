import type { Range, StepBar, Values } from "../data/answers";
import { measure, moment } from "../format";
import type { Axis, RangeProps } from "./Plot";

export const largest = (rows: Values[]) =>
  rows.reduce((most, row) => row.reduce<number>((inner, value) => Math.max(inner, value ?? 0), most), 0);

export const timeAxis = (range: Range): Axis => ({ range, tick: moment });

export function valueAxis(highest: number, unit: string | null, lowest = 0): Axis {
  const top = unit === "percent" ? Math.max(highest, 100) : highest * 1.08 || 1;
  return { range: [lowest, top], tick: (value) => measure(value, unit), isWhole: /^(count|bytes)/.test(unit ?? "") };
}

/** Bar i lies around i. */
export function stepAxis(bars: StepBar[]): Axis {
  const stride = Math.ceil(bars.length / 12);
  const round = [1, 2, 5, 10, 20, 25].find((step) => step >= stride) ?? stride;
  return {
    range: [-0.5, bars.length - 0.5],
    ticks: bars.map((_, i) => i).filter((i) => i % round === 0),
    tick: (index) => String(bars[index]?.first ?? ""),
    title: "Step",
  };
}

export const stepTitle = ({ first, last, unusual }: StepBar) =>
  (first === last ? `Step ${first}` : `Mean of steps ${first} to ${last}`) + (unusual ? ` (${unusual})` : "");

/** Turns a range of time into one of bars, and back. */
export function overBars(bars: StepBar[], { range, onRange }: RangeProps): RangeProps {
  const isInside = ({ start, end }: StepBar) => range && (start + end) / 2 >= range[0] && (start + end) / 2 <= range[1];
  const barAt = (x: number) => bars[Math.min(Math.max(Math.round(x), 0), bars.length - 1)];
  const first = bars.findIndex(isInside);
  return {
    range: first < 0 ? undefined : [first - 0.5, bars.findLastIndex(isInside) + 0.5],
    onRange: onRange && ((x) => onRange(x && [barAt(x[0] + 1e-6).start, barAt(x[1] - 1e-6).end])),
  };
}

const LONGEST_LABEL = 48;

/** Rows from the top down, each 1 high. As many are labelled as `rowHeight` pixels leave room for. */
export function rowAxis<Row extends { label: string }>(rows: Row[], rowHeight: number) {
  const rowAt = (y: number) => rows[Math.min(Math.max(Math.floor(rows.length - y), 0), rows.length - 1)];
  const labelled = rows.map((_, i) => i).filter((i) => i % Math.ceil(14 / rowHeight) === 0);
  const longest = Math.min(largest([rows.map(({ label }) => label.length)]), LONGEST_LABEL);
  const axis: Axis = {
    range: [0, rows.length],
    ticks: labelled.map((i) => rows.length - i - 0.5),
    tick: (y) => (rowAt(y).label.length > longest ? `${rowAt(y).label.slice(0, longest - 1)}…` : rowAt(y).label),
    room: longest > 10 ? 10 + 6.6 * longest : undefined,
  };
  return { rowAt, axis };
}
