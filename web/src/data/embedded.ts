// The answers that an HTML report holds. A few more are looked up in those.
import type { Answers, Cell, Column, Hit, Range, Table, Timeline } from "./answers";
import { decodeBands } from "./boxes";
import { fromSeconds, LeftOut, type Parameters, type Source, toQuery } from "./source";

interface Entry {
  ask: string;
  parameters: Parameters;
  answer: unknown;
}

type Activity = Answers["activity"];

function keyOf(ask: string, { name, mode, phase, part, figure, host, ranks, steps, time, query }: Parameters): string {
  return toQuery({ ask, name, mode, phase, part, figure, host: ranks ? undefined : host, ranks, steps, time, query });
}

function csvCell(value: Cell, unit: string): string {
  if (unit === "flag" && value !== null) return String(Boolean(value));
  if (typeof value !== "string") return String(value ?? "");
  const isFormula = /^(\s*[=+\-@]|[\t\r])/.test(value);
  return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

export function toCsv({ columns, rows }: Table): Blob {
  const lines = [columns.map(({ name }) => name), ...rows.map((row) => row.map((v, i) => csvCell(v, columns[i].unit)))];
  return new Blob(lines.map((line) => `${line.join(",")}\n`));
}

function search(timeline: Timeline, bands: Set<string>, { text, from, direction }: Parameters): Answers["search"] {
  const wanted = String(text).toLowerCase();
  const hits: Hit[] = [];
  for (const [band, lanes] of decodeBands(timeline))
    for (const box of bands.has(band) ? lanes.flat() : [])
      if (box.id >= 0 && box.kind !== "step" && box.kind !== "budget" && box.name.toLowerCase().includes(wanted))
        hits.push({ ...box, band });
  const sign = Number(direction ?? 1);
  hits.sort((a, b) => sign * (a.start - b.start));
  return { count: hits.length, hit: hits.find((hit) => sign * (hit.start - Number(from)) > 0) ?? hits[0] };
}

/** Rows that agree in all but their figures become one. Only the slices of a step are the same row twice. */
function joinTables(tables: Table[], isFigure: (column: Column) => boolean): Table {
  const { columns } = tables[0];
  const joined = new Map<string, Cell[]>();
  for (const row of tables.flatMap((table) => table.rows)) {
    const key = JSON.stringify(row.filter((_, i) => !isFigure(columns[i])));
    const sum = (before: Cell, i: number) =>
      isFigure(columns[i]) && row[i] !== null ? Number(before) + Number(row[i]) : before;
    joined.set(key, joined.get(key)?.map(sum) ?? row);
  }
  return { columns, cut: tables.some(({ cut }) => cut), rows: [...joined.values()] };
}

function joinSlices(all: Activity[], [start, end]: Range): Activity | undefined {
  const slices = all.filter((slice) => slice.end > start && slice.start < end);
  if (slices.length === 0) return undefined;
  const join = (name: "steps" | "ops" | "functions") =>
    joinTables(
      slices.map((slice) => slice[name]),
      ({ unit }) => name !== "steps" && (unit === "duration" || unit === "count"),
    );
  const range = { start: slices[0].start, end: slices[slices.length - 1].end };
  return { ...range, steps: join("steps"), ops: join("ops"), functions: join("functions") };
}

export function embeddedSource(entries: Entry[]): Source {
  const answers = new Map(entries.map((entry) => [keyOf(entry.ask, entry.parameters), entry.answer]));
  const held = <Name extends keyof Answers>(name: Name, parameters: Parameters) =>
    answers.get(keyOf(name, parameters)) as Answers[Name] | undefined;
  const [outline, detail] = [held("timeline", {}), held("timeline", { part: "detail" })];
  const slices = entries.filter((entry) => entry.ask === "activity").map((entry) => entry.answer as Activity);

  function lookUp(name: keyof Answers, parameters: Parameters): unknown {
    const time = fromSeconds(parameters.time);
    const finest = detail ?? outline;
    if (name === "runs") return { runs: held("about", {}) ? [held("about", {})?.run] : [] };
    if (name === "timeline" && !parameters.part)
      return detail && time && time[0] >= detail.start - 1 && time[1] <= detail.end + 1 ? detail : outline;
    if (name === "search") {
      const groups = held("bands", { host: parameters.host, ranks: parameters.ranks })?.groups ?? [];
      return finest && search(finest, new Set(groups.flatMap((g) => g.bands.map(({ id }) => id))), parameters);
    }
    if (name === "span") {
      const isIt = (band: string, id: number) => band === parameters.band && id === parameters.id;
      return { arrows: finest?.arrows.filter((arrow) => isIt(arrow[0], arrow[3]) || isIt(arrow[4], arrow[7])) ?? [] };
    }
    if (name === "activity")
      return time && !parameters.ranks && !parameters.host ? joinSlices(slices, time) : undefined;
    return held(name, parameters.series ? {} : parameters);
  }

  const source: Source = {
    isFixed: true,
    has: (name, parameters) => lookUp(name, parameters) !== undefined,
    async ask(name, parameters) {
      const answer = lookUp(name, parameters);
      if (answer === undefined) throw new LeftOut("This report leaves that out. `stepscope serve` has all of it.");
      return answer as Answers[typeof name];
    },
    csv: async (name, parameters) => toCsv(await source.ask(name, parameters)),
  };
  return source;
}
