import type { ComponentChildren } from "preact";
import { Swatch } from "../parts/Card";

export type Point = { x: number; y: number };

/** Beside a point of the window, on the side that has room. */
export function Tip({ at, children }: { at: Point; children: ComponentChildren }) {
  const across = at.x > innerWidth / 2 ? { right: innerWidth - at.x + 14 } : { left: at.x + 14 };
  const down = at.y > innerHeight / 2 ? { bottom: innerHeight - at.y + 10 } : { top: at.y + 10 };
  return (
    <div class="tip" role="status" style={{ ...across, ...down }}>
      {children}
    </div>
  );
}

export function TipRow({ colour, label, value }: { colour?: string; label: string; value: string }) {
  return (
    <div class="tip-row">
      {colour && <Swatch colour={colour} />}
      <span>{label}</span>
      <b>{value}</b>
    </div>
  );
}
