import { useEffect, useState } from "preact/hooks";
import { useAnswer } from "../data/useAnswer";
import { Await, Empty } from "../parts/Await";
import { Card } from "../parts/Card";
import { DataTable } from "../parts/DataTable";
import { Download } from "../parts/ViewCard";
import type { PageProps } from "./page";

const FIRST_QUERY = `select rank, count(*) as steps, median(duration_ns) / 1e6 as median_ms
from steps where mode = 'train' group by rank`;

export function SqlPage({ scope, about, place, move }: PageProps) {
  const query = place.query ?? FIRST_QUERY;
  const [draft, setDraft] = useState(query);
  // A query may be slow, so it runs when asked and not each time that a live run grows.
  const [edition, setEdition] = useState(0);
  const result = useAnswer({ ...scope, edition }, "sql", scope.source.isFixed ? null : { query });
  useEffect(() => setDraft(query), [query]);
  function run(text: string) {
    move({ query: text });
    setEdition(edition + 1);
  }
  if (scope.source.isFixed)
    return (
      <Card>
        <Empty
          title="SQL does not work in a saved report"
          advice="Open it with `stepscope serve`, or use `stepscope sql`."
        />
      </Card>
    );
  const runButton = (
    <button type="button" class="primary" onClick={() => run(draft)}>
      Run
    </button>
  );
  return (
    <>
      <Card
        title="Query"
        note="SQLite's dialect, with median, percentile, stddev and REGEXP. Ctrl+Enter runs it."
        tools={runButton}
      >
        <textarea
          aria-label="SQL query"
          rows={5}
          spellcheck={false}
          value={draft}
          onInput={(event) => setDraft(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run(draft)}
        />
        <details class="table-names">
          <summary>Every view is a table</summary>
          {about.views.map(({ name, help }) => (
            <button
              type="button"
              class="link"
              key={name}
              title={help}
              onClick={() => run(`select * from "${name}" limit 100`)}
            >
              {name}
            </button>
          ))}
        </details>
      </Card>
      <Card
        title="Result"
        tools={
          result.answer && (
            <Download name="query" fetch={() => scope.source.csv("sql", { ...scope.selection, query })} />
          )
        }
      >
        <Await on={result}>{(table) => <DataTable key={query} table={table} pageSize={50} />}</Await>
      </Card>
    </>
  );
}
