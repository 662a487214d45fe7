import { duration, percent } from "../format";
import { Swatch } from "../parts/Card";

export interface Share {
  label: string;
  colour: string;
  share: number;
  time: number;
  note?: string;
}

/** `length` is the part of the width that the whole bar takes. */
export function Stripe({
  shares,
  length = 1,
}: {
  shares: (Omit<Share, "time"> & { time?: number })[];
  length?: number;
}) {
  return (
    <div class="stripe" style={{ width: `${100 * length}%` }}>
      {shares.map(({ label, colour, share, time }) => (
        <i
          key={label}
          title={`${label}: ${time === undefined ? "" : `${duration(time)}, `}${percent(share)}`}
          style={{ flex: `${1000 * share} 0 0`, background: `var(--${colour})` }}
        />
      ))}
    </div>
  );
}

/** A whole, cut into its parts. */
export function ShareBar({ shares }: { shares: Share[] }) {
  return (
    <>
      <Stripe shares={shares} />
      <table class="shares">
        <tbody>
          {shares.map(({ label, colour, share, time, note }) => (
            <tr key={label}>
              <th scope="row">
                <Swatch colour={colour} />
                {label}
              </th>
              <td class="number">{percent(share)}</td>
              <td class="number">{duration(time)}</td>
              <td class="note">{note}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
