// What the charts of saved tensors share: an axis with a column for each save, and marks at steps.
import type uPlot from "uplot";
import { CANVAS_FONT, colour } from "../colours";
import type { Range } from "../data/answers";
import type { Axis } from "./Plot";

export interface Mark {
  x: number;
  label: string;
  colour: string;
}

/** `onSteps` gets the first and the last step that were dragged over. */
export interface StepsProps {
  /** The step that a finding names. */
  at?: number;
  onSteps?(steps: Range): void;
}

/** Column i lies around i. Saves come at uneven intervals, so the axis is not linear in steps. */
export function savesAxis(steps: number[], most = 14): Axis {
  const stride = Math.ceil(steps.length / (steps[steps.length - 1] >= 1e5 ? 0.7 * most : most));
  return {
    range: [-0.5, steps.length - 0.5],
    ticks: steps.map((_, i) => i).filter((i) => i % stride === 0),
    tick: (index) => String(steps[index] ?? ""),
    title: "Saved step",
  };
}

/** A step that has no column lies between two. */
export function placeAmong(steps: number[]): (step: number) => number {
  return (step) => {
    const next = steps.findIndex((saved) => saved >= step);
    return steps[next] === step ? next : next > 0 ? next - 0.5 : Number.NaN;
  };
}

export function overSaves(steps: number[], onSteps: StepsProps["onSteps"]) {
  const stepAt = (x: number) => steps[Math.min(Math.max(Math.round(x), 0), steps.length - 1)];
  return { onZoom: onSteps && ((x: Range) => onSteps([stepAt(x[0]), stepAt(x[1])])) };
}

export function marksOf(nonfinite: number | null, at: number | undefined, place: (step: number) => number): Mark[] {
  const marks = [
    nonfinite !== null && { x: place(nonfinite), label: `first non-finite: step ${nonfinite}`, colour: "critical" },
    at !== undefined && at !== nonfinite && { x: place(at), label: `finding: step ${at}`, colour: "attention" },
  ];
  return marks.filter((mark) => mark !== false).filter(({ x }) => Number.isFinite(x));
}

export function paintMarks(plot: uPlot, marks: Mark[], areLabelled = true): void {
  const { ctx, bbox } = plot;
  const ratio = devicePixelRatio;
  ctx.font = CANVAS_FONT.replace("11px", `${11 * ratio}px`);
  ctx.textAlign = "left";
  ctx.textBaseline = "middle";
  for (const [i, { x, label, ...mark }] of marks.entries()) {
    const left = Math.round(plot.valToPos(x, "x", true));
    if (left < bbox.left || left > bbox.left + bbox.width) continue;
    ctx.fillStyle = colour(mark.colour);
    ctx.fillRect(left - ratio / 2, 0, ratio, bbox.top + bbox.height);
    if (!areLabelled) continue;
    const [width, height] = [ctx.measureText(label).width + 8 * ratio, 15 * ratio];
    const start = left + width > bbox.left + bbox.width ? left - width : left;
    ctx.fillRect(start, i * height, width, height);
    ctx.fillStyle = colour("surface");
    ctx.fillText(label, start + 4 * ratio, (i + 0.55) * height);
  }
}

/** It breaks where a value is null. The points show while they are few, or where one stands alone. */
export function paintLine(plot: uPlot, points: [x: number, y: number | null][], name: string): void {
  const { ctx } = plot;
  const pixels = points.map(([x, y]) => y !== null && [plot.valToPos(x, "x", true), plot.valToPos(y, "y", true)]);
  ctx.strokeStyle = ctx.fillStyle = colour(name);
  ctx.lineWidth = 1.5 * devicePixelRatio;
  ctx.lineJoin = "round";
  ctx.beginPath();
  for (const [i, pixel] of pixels.entries()) if (pixel) ctx[pixels[i - 1] ? "lineTo" : "moveTo"](pixel[0], pixel[1]);
  ctx.stroke();
  for (const [i, pixel] of pixels.entries()) {
    if (!pixel || (points.length > 32 && (pixels[i - 1] || pixels[i + 1]))) continue;
    ctx.beginPath();
    ctx.arc(pixel[0], pixel[1], 2.2 * devicePixelRatio, 0, 2 * Math.PI);
    ctx.fill();
  }
}

export const NONFINITE = "NaN or infinite";
