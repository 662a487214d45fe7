import { useState } from "preact/hooks";
import { isCause } from "../colours";
import type { Cell, Column, Table } from "../data/answers";
import { baseName, cell, count, heading, plural } from "../format";
import { Swatch } from "./Card";

/** A column's name, with "-" before it for downwards. */
export type Sort = string | undefined;

function arrange({ columns, rows }: Table, sort: Sort, filter: string): Cell[][] {
  const wanted = filter.toLowerCase();
  const kept = rows.filter(
    (row) => !wanted || row.some((v) => typeof v === "string" && v.toLowerCase().includes(wanted)),
  );
  const sign = sort?.startsWith("-") ? -1 : 1;
  const at = columns.findIndex(({ name }) => name === sort?.slice(sign < 0 ? 1 : 0));
  if (at < 0) return kept;
  return kept.sort(({ [at]: a }, { [at]: b }) =>
    a === b ? 0 : a === null ? 1 : b === null ? -1 : sign * (a < b ? -1 : 1),
  );
}

function TextCell({ value, column }: { value: string; column: Column }) {
  return (
    <td title={value.length > 24 ? value : undefined}>
      <div class="clipped">
        {/^(cause|kind)$/.test(column.name) && isCause(value) && <Swatch colour={value} />}
        {column.name.endsWith("file") && column.unit === "text" ? baseName(value) : value}
      </div>
    </td>
  );
}

function NumberCell({ value, column, largest }: { value: number | null; column: Column; largest: number }) {
  const share = column.unit === "share" ? Math.min(value ?? 0, 1) : largest ? (value ?? 0) / largest : 0;
  const sign = column.name.startsWith("change") && value !== null && value > 0 ? "+" : "";
  return (
    <td class={value === null ? "number unknown" : "number"} style={share > 0 ? { "--share": share } : undefined}>
      {sign + cell(value, column.unit === "real" && column.name.endsWith("_ns") ? "duration" : column.unit)}
    </td>
  );
}

interface Props {
  table: Table;
  pageSize?: number;
  filter?: string;
  /** Without `onSort`, only the first order. */
  sort?: Sort;
  onSort?(sort: Sort): void;
}

export function DataTable({ table, pageSize = 20, filter = "", ...sorting }: Props) {
  const [ownSort, setOwnSort] = useState(sorting.sort);
  const [pages, setPages] = useState(1);
  const [opened, setOpened] = useState<Cell[]>();
  const [sort, setSort] = sorting.onSort ? [sorting.sort, sorting.onSort] : [ownSort, setOwnSort];
  const rows = arrange(table, sort, filter);
  const described = table.columns.map((column, at) => {
    const isText = column.unit === "text" || table.rows.some((row) => typeof row[at] === "string");
    const hasBar = sort === `-${column.name}` && !isText && !/^(id|time|flag)$/.test(column.unit);
    return { column, at, isText, largest: hasBar ? Number(rows[0]?.[at]) : 0 };
  });
  const shown = described.filter(
    ({ column, at }) =>
      column.unit === "any" ||
      table.rows.length === 0 ||
      table.rows.some((row) => row[at] !== null && (column.name !== "capture" || row[at] !== 0)),
  );
  const visible = rows.slice(0, pageSize * pages);
  return (
    <>
      <div class="scroller">
        <table class={shown.filter(({ isText }) => isText).length > 2 || shown.length > 9 ? "crowded" : undefined}>
          <thead>
            <tr>
              {shown.map(({ column: { name, unit, help }, isText }) => {
                const order = sort === name ? "ascending" : sort === `-${name}` ? "descending" : undefined;
                const isUpNext = order ? order === "descending" : isText;
                return (
                  <th key={name} class={isText ? undefined : "number"} aria-sort={order}>
                    <button
                      type="button"
                      title={help ? `${name}: ${help}` : name}
                      onClick={() => setSort(isUpNext ? name : `-${name}`)}
                    >
                      {unit === "any" ? name : heading(name)}
                    </button>
                  </th>
                );
              })}
            </tr>
          </thead>
          <tbody>
            {visible.map((row, index) => (
              <tr key={index} class={row === opened ? "opened" : undefined} onClick={() => setOpened(row)}>
                {shown.map(({ column, at, isText, largest }) => {
                  const value = row[at];
                  if (typeof value === "string") return <TextCell key={at} {...{ value, column }} />;
                  return isText && value === null ? (
                    <td key={at} class="unknown">
                      –
                    </td>
                  ) : (
                    <NumberCell key={at} {...{ value, column, largest }} />
                  );
                })}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {(rows.length > pageSize || table.cut || rows.length === 0) && (
        <div class="table-foot">
          {visible.length < rows.length && `${count(visible.length)} of `}
          {table.cut && "the first "}
          {plural(rows.length, "row")}
          {visible.length < rows.length && (
            <button type="button" onClick={() => setPages(pages * 4)}>
              Show more
            </button>
          )}
        </div>
      )}
    </>
  );
}
