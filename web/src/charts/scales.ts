// Axes for the values of tensors, which can be of any size and span any number of powers of ten.
import type { Range, Values } from "../data/answers";
import type { Axis } from "./Plot";

export interface Scale {
  axis: Axis;
  /** Where a value lies on the axis. */
  at(value: number): number;
  /** The value at a place on the axis. */
  valueAt(place: number): number;
}

const WIDEST_LINEAR = 100;
const TICK_SPACE = 20;

export function figure(value: number, digits = 4): string {
  const rounded = Number(value.toPrecision(Math.min(Math.max(digits, 1), 8)));
  const size = Math.abs(rounded);
  return size >= 1e5 || (size > 0 && size < 1e-3) ? rounded.toExponential().replace("+", "") : String(rounded);
}

export const known = (values: Values) => values.filter((value) => value !== null);

export const extent = (values: number[]): Range =>
  values.reduce<Range>(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

const powerBelow = (size: number) => 10 ** Math.floor(Math.log10(size));

function padded([low, high]: Range): Range {
  const room = 0.05 * (high - low);
  return [low - room, high + room];
}

function linear([low, high]: Range, show: (value: number, digits: number) => string): Scale {
  if (low === high) [low, high] = low ? [low - Math.abs(low) / 10, high + Math.abs(low) / 10] : [0, 1];
  const unit = Math.max(powerBelow(high / 2 - low / 2), 1e-300);
  const digits = (place: number, step: number) => Math.ceil(Math.log10(Math.abs(place) / step + 1)) + 1;
  return {
    at: (value) => value / unit,
    valueAt: (place) => place * unit,
    axis: {
      space: TICK_SPACE,
      range: padded([low / unit, high / unit]),
      tick: (place, step) => show(place * unit, digits(place, step)),
    },
  };
}

function logarithmic([low, high]: Range): Scale {
  const range = padded([Math.log10(low), Math.log10(high)]);
  return {
    at: Math.log10,
    valueAt: (place) => 10 ** place,
    axis: { space: TICK_SPACE, range, isWhole: true, tick: (place) => figure(10 ** place), title: "log scale" },
  };
}

/** Linear up to `near` on both sides of zero, and by powers of ten beyond. */
function twoSided([low, high]: Range, near: number): Scale {
  const at = (value: number) =>
    Math.abs(value) <= near ? value / near : Math.sign(value) * (1 + Math.log10(Math.abs(value)) - Math.log10(near));
  const valueAt = (place: number) =>
    near * (Math.abs(place) <= 1 ? place : Math.sign(place) * 10 ** (Math.abs(place) - 1));
  const range = padded([at(low), at(high)]);
  return {
    at,
    valueAt,
    axis: { space: TICK_SPACE, range, isWhole: true, tick: (place) => figure(valueAt(place)), title: "log scale" },
  };
}

/** It has room for all of `values`, and is logarithmic if a linear one would flatten the smaller of `sizes`. */
export function scaleFor(values: number[], sizes = values): Scale {
  const range: Range = values.length ? extent(values) : [0, 0];
  const [least, most] = extent(sizes.map(Math.abs).filter(Boolean));
  if (!(most > WIDEST_LINEAR * least)) return linear(range, figure);
  return range[0] > 0 ? logarithmic(range) : twoSided(range, powerBelow(least));
}

export const titled = (axis: Axis, title: string) => ({
  ...axis,
  title: axis.title ? `${title}, ${axis.title}` : title,
});

export const shareScale = (shares: number[]) =>
  linear([0, Math.max(extent(shares)[1], 0) || 1], (share, digits) => `${figure(100 * share, digits)}%`);
