import type uPlot from "uplot";
import { colour, lineColour } from "../colours";
import type { Curve, CurvePoint, Range } from "../data/answers";
import { Legend } from "../parts/Card";
import { type Fill, Plot } from "./Plot";
import { marksOf, NONFINITE, paintLine, paintMarks, type StepsProps } from "./saves";
import { extent, figure, known, scaleFor, titled } from "./scales";
import { TipRow } from "./Tip";

const MODES: Record<string, string> = { train: "training", eval: "validation", predict: "prediction" };
const MOST_CELLS = 400;

const middle = ([first, last]: CurvePoint) => (first + last) / 2;

function describe([first, last, nonfinite, mean, low, high]: CurvePoint): [steps: string, value: string] {
  const spread = low === undefined || high === undefined ? "" : ` (${figure(low)} to ${figure(high)})`;
  const value = mean === null ? NONFINITE : figure(mean) + spread + (nonfinite ? `, ${nonfinite} not finite` : "");
  return [first === last ? `step ${first}` : `steps ${first} to ${last}`, value];
}

interface Props extends StepsProps {
  /** Of one name, and none without points. */
  curves: Curve[];
  steps: Range;
  hasRanks: boolean;
  height: number;
}

/** One scalar over steps, a line for each mode. */
export function LossChart({ curves, steps: [first, last], at, onSteps, hasRanks, height }: Props) {
  const hasRestarts = curves.some(({ capture }) => capture !== curves[0].capture);
  const lines = curves.map((curve, i) => ({
    ...curve,
    label: (MODES[curve.mode ?? ""] ?? "all steps") + (hasRestarts ? `, capture ${curve.capture}` : ""),
    colour: lineColour(hasRestarts ? i : Math.max(Object.keys(MODES).indexOf(curve.mode ?? ""), 0)),
  }));
  const points = curves.flatMap((curve) => curve.points);
  const means = known(points.map(([, , , mean]) => mean));
  const all = known(points.flatMap(([, , , mean, low, high]) => [mean, low ?? null, high ?? null]));
  // A value that crosses zero comes as close to it as chance has it.
  const sizes =
    extent(means)[0] < 0
      ? means
          .map(Math.abs)
          .sort((a, b) => a - b)
          .slice(means.length >> 1)
      : means;
  const scale = scaleFor(all, sizes);
  const range: Range = [first - 0.5 - (last - first) / 200, last + 0.5 + (last - first) / 200];
  const cells = Math.min(last - first + 1, MOST_CELLS);
  const [spoilt] = curves
    .filter((curve) => curve.first_nonfinite !== null)
    .sort((a, b) => Number(a.first_nonfinite) - Number(b.first_nonfinite));
  const marks = marksOf(spoilt?.first_nonfinite ?? null, at, (step) => step);
  if (spoilt && hasRanks) marks[0].label += `, rank ${spoilt.nonfinite_rank}`;

  function paint(fill: Fill, plot: uPlot) {
    for (const [start, end, nonfinite] of points)
      if (nonfinite) fill([start - 0.5, end + 0.5], scale.axis.range, `${colour("critical")}22`);
    for (const line of lines)
      for (const [start, end, , , low, high] of line.points)
        if (low !== undefined && high !== undefined)
          fill([start - 0.5, end + 0.5], [scale.at(low), scale.at(high)], `${colour(line.colour)}33`);
    for (const line of lines)
      paintLine(
        plot,
        line.points.map((point) => [middle(point), point[3] === null ? null : scale.at(point[3])]),
        line.colour,
      );
    paintMarks(plot, marks);
  }

  function tip(cell: number) {
    const step = first - 0.5 + ((cell + 0.5) * (last - first + 1)) / cells;
    const distance = (point: CurvePoint) => Math.abs(middle(point) - step);
    return lines.map(({ label, colour, points }) => {
      const [steps, value] = describe(
        points.reduce((best, point) => (distance(point) < distance(best) ? point : best)),
      );
      return <TipRow key={label} colour={colour} label={`${label}, ${steps}`} value={value} />;
    });
  }

  const hasModes = curves.some(({ mode }) => mode === "eval" || mode === "predict");
  const x = { range, isWhole: true, tick: String, title: hasModes ? "Step (training and validation)" : "Step" };
  const y = titled(scale.axis, curves[0].is_loss ? "Loss" : "Value");
  const clamped = (step: number) => Math.min(Math.max(Math.round(step), first), last);
  return (
    <>
      <Plot
        key={x.title + y.title}
        {...{ height, cells, paint, tip }}
        label={`${curves[0].name} over steps`}
        {...{ x, y }}
        onZoom={onSteps && ((x) => onSteps([clamped(x[0]), clamped(x[1])]))}
      />
      <div class="legends">
        <Legend entries={lines.map(({ colour, label }) => [colour, label])} />
        {spoilt && <Legend entries={[["critical", `${NONFINITE}, first at step ${spoilt.first_nonfinite}`]]} />}
      </div>
    </>
  );
}
