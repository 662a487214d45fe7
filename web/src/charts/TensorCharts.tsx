// One tensor over its saved steps.
import type uPlot from "uplot";
import { colour, heat, lineColour } from "../colours";
import type { TensorCourse } from "../data/answers";
import { percent } from "../format";
import { Legend } from "../parts/Card";
import { type Fill, Plot } from "./Plot";
import { marksOf, NONFINITE, overSaves, paintLine, paintMarks, placeAmong, type StepsProps, savesAxis } from "./saves";
import { figure, known, scaleFor, shareScale, titled } from "./scales";
import { TipRow } from "./Tip";

export const FIGURE_TITLES: Record<string, string> = {
  abs_mean: "Mean magnitude",
  abs_max: "Largest magnitude",
  std: "Deviation",
  l2_norm: "L2 norm",
  zero_share: "Share of zeros",
  update_ratio: "Update ratio",
  nonfinite_share: "Share that is not finite",
  min: "Minimum",
  mean: "Mean",
  max: "Maximum",
};

type Props = StepsProps & { tensor: TensorCourse };

const lookUp = (tensor: TensorCourse, at?: number) => marksOf(tensor.first_nonfinite, at, placeAmong(tensor.steps));

/** A column is a step's histogram, over that step's own range. */
export function Histograms({ tensor, at, onSteps }: Props) {
  const { steps, histograms, nonfinite } = tensor;
  const { min, max, abs_max } = tensor.figures;
  const scale = scaleFor(known([...min, ...max]), known(abs_max));
  const [bottom, top] = scale.axis.range;
  const edge = (column: number, bin: number) =>
    Number(min[column]) + ((Number(max[column]) - Number(min[column])) * bin) / histograms[column].length;

  function paint(fill: Fill, plot: uPlot) {
    const [side, thinnest] = [steps.length < 60 ? steps.length / 1000 : 0, (top - bottom) / 150];
    for (const column of nonfinite) fill([column - 0.5, column + 0.5], [bottom, top], `${colour("critical")}22`);
    for (const [column, shares] of histograms.entries()) {
      const fullest = Math.max(...shares);
      // Bins that are thinner than a pixel overlap, and the fullest has to show.
      for (const [bin, share] of [...shares.entries()].sort((a, b) => a[1] - b[1])) {
        const [low, high] = [scale.at(edge(column, bin)), scale.at(edge(column, bin + 1))];
        const grown = Math.max(thinnest - (high - low), 0) / 2;
        if (share > 0)
          fill(
            [column - 0.5 + side, column + 0.5 - side],
            [low - grown, high + grown],
            heat(0.1 + 0.9 * Math.sqrt(share / fullest)),
          );
      }
    }
    paintMarks(plot, lookUp(tensor, at));
  }

  function tip(column: number, y: number) {
    const value = scale.valueAt(y);
    const bin = histograms[column].findIndex((_, i) => edge(column, i) <= value && value < edge(column, i + 1));
    return (
      <>
        <TipRow label={`Step ${steps[column]}`} value={nonfinite.includes(column) ? NONFINITE : ""} />
        {["max", "mean", "min"].map((name) => {
          const value = tensor.figures[name][column];
          return value !== null && <TipRow key={name} label={FIGURE_TITLES[name]} value={figure(value)} />;
        })}
        {bin >= 0 && (
          <TipRow
            label={`From ${figure(edge(column, bin))} to ${figure(edge(column, bin + 1))}`}
            value={percent(histograms[column][bin])}
          />
        )}
      </>
    );
  }

  const y = titled(scale.axis, "Value");
  return (
    <>
      <Plot
        key={y.title}
        {...{ y, paint, tip, ...overSaves(steps, onSteps) }}
        label="Histograms by saved step"
        cells={steps.length}
        height={230}
        x={savesAxis(steps)}
        link="tensor"
      />
      <div class="legends">
        <span>
          few elements <i class="ramp" /> the step's fullest bin
        </span>
      </div>
    </>
  );
}

/** A line for each of the figures that are named. */
export function Reductions({ tensor, names, at, onSteps, ...group }: Props & { names: string[]; title?: string }) {
  const title = (names.length > 1 && group.title) || FIGURE_TITLES[names[0]];
  const { steps, figures } = tensor;
  const isShare = names[0].endsWith("share");
  const values = known(names.flatMap((name) => figures[name]));
  const sizes = steps.map((_, i) => Math.max(...names.map((name) => Math.abs(figures[name][i] ?? 0))));
  const scale = isShare ? shareScale(values) : scaleFor(values, sizes);

  function paint(_: Fill, plot: uPlot) {
    for (const [i, name] of names.entries())
      paintLine(
        plot,
        figures[name].map((value, column) => [column, value === null ? null : scale.at(value)]),
        lineColour(i),
      );
    paintMarks(plot, lookUp(tensor, at), false);
  }

  const tip = (column: number) => (
    <>
      <TipRow label={`Step ${steps[column]}`} value={tensor.nonfinite.includes(column) ? NONFINITE : ""} />
      {names.map((name, i) => {
        const value = figures[name][column];
        const text = value === null ? "not known" : isShare ? percent(value) : figure(value);
        return <TipRow key={name} colour={lineColour(i)} label={FIGURE_TITLES[name]} value={text} />;
      })}
    </>
  );

  return (
    <div>
      <h3>{title}</h3>
      <Plot
        key={scale.axis.title}
        {...{ paint, tip, ...overSaves(steps, onSteps) }}
        label={`${title} by saved step`}
        cells={steps.length}
        height={190}
        x={savesAxis(steps, 5)}
        y={scale.axis}
        link="tensor"
      />
      {names.length > 1 && (
        <div class="legends">
          <Legend
            entries={names.map((name, i) => [
              lineColour(i),
              FIGURE_TITLES[name].toLowerCase().replace(" magnitude", ""),
            ])}
          />
        </div>
      )}
    </div>
  );
}
