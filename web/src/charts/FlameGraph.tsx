import { useEffect, useMemo, useState } from "preact/hooks";
import type { Flame, Range } from "../data/answers";
import type { Box } from "../data/boxes";
import { duration, percent } from "../format";
import { Legend } from "../parts/Card";
import { BoxCanvas } from "../timeline/BoxCanvas";
import { AXIS_HEIGHT, LANE_HEIGHT } from "../timeline/painting";
import { TipRow } from "./Tip";

function toLanes({ nodes }: Flame): Box[][] {
  const lanes: Box[][] = [];
  for (const [id, [lane, start, duration, , name, , , isUsers]] of nodes.entries()) {
    lanes[lane] ??= [];
    lanes[lane].push({ start, duration, lane, name, id, kind: isUsers ? "users" : "library", fill: 1 });
  }
  return lanes.map((lane) => lane.sort((a, b) => a.start - b.start));
}

/** Callers above their callees. A click fills the width with one function. */
export function FlameGraph({ flame, search = "" }: { flame: Flame; search?: string }) {
  const lanes = useMemo(() => toLanes(flame), [flame]);
  const [zoom, setZoom] = useState<Range>();
  const [chosen, setChosen] = useState<Box>();
  useEffect(() => {
    setZoom(undefined);
    setChosen(undefined);
  }, [flame.phase]);
  const extent: Range = [0, flame.total];
  const height = lanes.length * LANE_HEIGHT + 8;

  function tip({ id }: Box) {
    const [, , total, self, name, file, line] = flame.nodes[id];
    return (
      <>
        <b>{name}</b>
        <p>{file && `${file}${line ? `:${line}` : ""}`}</p>
        <TipRow label="With its callees" value={`${duration(total)}, ${percent(total / flame.total)}`} />
        <TipRow label="Itself" value={`${duration(self)}, ${percent(self / flame.total)}`} />
      </>
    );
  }

  return (
    <>
      <div style={{ height: Math.min(Math.max(height + AXIS_HEIGHT + 4, 160), 460) }}>
        <BoxCanvas
          label="Flame graph"
          rows={[{ id: "flame", top: 0, height, lanes }]}
          view={zoom ?? extent}
          onView={setZoom}
          selected={chosen && { band: "flame", box: chosen }}
          onSelect={(selected) => {
            setChosen(selected?.box);
            setZoom(selected && [selected.box.start, selected.box.start + selected.box.duration]);
          }}
          {...{ extent, search, tip }}
        />
      </div>
      <div class="legends flush">
        <Legend
          entries={[
            ["kind-users", "your code"],
            ["kind-library", "Python and libraries"],
          ]}
        />
        <span>Width is time, summed over ranks. Click a function to zoom; Esc goes back.</span>
      </div>
    </>
  );
}
