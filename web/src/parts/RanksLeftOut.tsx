import type { Scope } from "../data/source";

/** For what is drawn rank by rank, and so only for the first ranks of a large job. */
export function RanksLeftOut({ count, scope }: { count: number | undefined; scope: Scope }) {
  if (!count) return null;
  const remedy = scope.source.isFixed ? "Make a report with --ranks to see them." : "Choose a rank above to see it.";
  return <p class="note">{`The last ${count.toLocaleString("en")} ranks are not drawn. ${remedy}`}</p>;
}
