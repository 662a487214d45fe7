import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Scope } from "../data/source";
import { useAnswer } from "../data/useAnswer";
import { Await, Empty } from "./Await";
import { Card } from "./Card";
import { DataTable, type Sort } from "./DataTable";

export function Download({ name, fetch }: { name: string; fetch(): Promise<Blob> }) {
  const [failure, setFailure] = useState("");
  function save(blob: Blob) {
    const link = Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(blob),
      download: `${name}.csv`,
    });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    setFailure("");
  }
  return (
    <>
      {failure && <span role="alert">{failure}</span>}
      <button
        type="button"
        title="Download the table"
        onClick={() => fetch().then(save, (error) => setFailure(error.message))}
      >
        CSV
      </button>
    </>
  );
}

interface Props {
  scope: Scope;
  view: string;
  title: string;
  note?: ComponentChildren;
  sort?: Sort;
  pageSize?: number;
  /** With no rows, show nothing at all. */
  optional?: boolean;
}

/** Any view as a table. The source sorts and filters only what is too long to hold here. */
export function ViewCard({ scope, view, title, note, pageSize, optional, ...first }: Props) {
  const [sort, setSort] = useState<Sort>();
  const [filter, setFilter] = useState("");
  const whole = useAnswer(scope, "view", { name: view });
  const isRemote = whole.answer?.cut && !scope.source.isFixed && (sort || filter);
  const arranged = useAnswer(scope, "view", isRemote ? { name: view, sort, filter } : null);
  const pending = isRemote ? { ...arranged, answer: arranged.answer ?? whole.answer } : whole;
  const hasRows = Boolean(whole.answer?.rows.length);
  if (optional && !hasRows && (!whole.error || scope.source.isFixed)) return <div hidden aria-busy={whole.isBusy} />;
  const tools = hasRows && (
    <>
      {(whole.answer?.rows.length ?? 0) > 1 && (
        <input
          type="search"
          placeholder="Filter"
          aria-label={`Filter ${title}`}
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
      )}
      <Download
        name={view.replace(/^_/, "")}
        fetch={() => scope.source.csv("view", { ...scope.selection, name: view })}
      />
    </>
  );
  return (
    <Card {...{ title, note, tools }}>
      <Await on={pending}>
        {(table) =>
          hasRows ? (
            <DataTable
              {...{ table, filter, pageSize }}
              sort={sort ?? (table.cut ? undefined : first.sort)}
              onSort={setSort}
            />
          ) : (
            <Empty title="Nothing to show for this run and selection" advice={table.empty} />
          )
        }
      </Await>
    </Card>
  );
}

/** A card for each of these views that has rows. */
export function MoreViews({ scope, titles }: { scope: Scope; titles: Record<string, string> }) {
  return (
    <>
      {Object.entries(titles).map(([view, title]) => (
        <ViewCard key={view} {...{ scope, view, title }} pageSize={10} optional />
      ))}
    </>
  );
}
