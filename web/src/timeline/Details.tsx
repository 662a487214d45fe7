import { Fragment } from "preact";
import type { SpanDetails } from "../data/answers";
import type { Box } from "../data/boxes";
import { count, duration, moment } from "../format";
import { Swatch } from "../parts/Card";
import { colourName } from "./painting";

export const boxTitle = ({ id, name }: Box) => (id < 0 ? `${count(-id)} short spans, such as ${name}` : name);

function readArguments(args = "{}"): [string, string][] {
  try {
    // Addresses and ids can be too long for a double, so digits stay as they were written.
    const exact = (_: string, value: unknown, context?: { source?: string }) =>
      typeof value === "number" && !Number.isSafeInteger(value) && context?.source ? context.source : value;
    const members = Object.entries(JSON.parse(args, exact));
    return members.map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
  } catch {
    return [["Arguments", args]];
  }
}

interface Props {
  box: Box;
  span?: SpanDetails;
  onZoom(): void;
  onClose(): void;
}

export function Details({ box, span, onZoom, onClose }: Props) {
  const facts: [string, string | number | null | undefined][] = [
    ["Kind", box.kind],
    ["Start", moment(box.start, 1e3)],
    ["Duration", duration(box.duration)],
    ["Step", span?.step],
    ["Category", span?.category],
    ["Launched by", span?.operator],
    ["Device work", span?.launched ? `${count(span.launched)} launched, ${duration(span.device_ns ?? 0)}` : null],
    ["Stack", span?.stack?.replaceAll(";", "\n")],
    ...readArguments(span?.args),
  ];
  return (
    <aside class="details" aria-label="Details">
      <div class="card-head">
        <span class="note">Details</span>
        <button type="button" onClick={onZoom}>
          Zoom to it
        </button>
        <button type="button" aria-label="Close the details" onClick={onClose}>
          ✕
        </button>
      </div>
      <h3 aria-live="polite">
        <Swatch colour={colourName(box)} />
        {boxTitle(box)}
      </h3>
      <dl>
        {facts
          .filter(([, value]) => value !== null && value !== undefined)
          .map(([name, value]) => (
            <Fragment key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </Fragment>
          ))}
      </dl>
    </aside>
  );
}
