import { useEffect, useState } from "preact/hooks";
import type { About } from "../data/answers";
import { fromSeconds, type Source } from "../data/source";
import { moment } from "../format";
import type { Move, Place } from "../place";

interface ChoiceProps {
  label: string;
  value: string | undefined;
  choices: string[];
  /** The name of the choice of none. */
  none?: string;
  onChange(value: string | undefined): void;
}

export function Choice({ label, value, choices, none, onChange }: ChoiceProps) {
  const all = value && !choices.includes(value) ? [value, ...choices] : choices;
  return (
    <label class="field">
      <span>{label}</span>
      <select
        aria-label={label}
        value={value ?? ""}
        onChange={(event) => onChange(event.currentTarget.value || undefined)}
      >
        {none && <option value="">{none}</option>}
        {all.map((choice) => (
          <option key={choice} value={choice}>
            {choice}
          </option>
        ))}
      </select>
    </label>
  );
}

function StepsField({ steps, move }: { steps: string | undefined; move: Move }) {
  const [draft, setDraft] = useState(steps ?? "");
  useEffect(() => setDraft(steps ?? ""), [steps]);
  return (
    <label class="field" title="5:8 is steps 5, 6 and 7">
      <span>Steps</span>
      <input
        size={7}
        placeholder="All, or 5:8"
        value={draft}
        onInput={(event) => setDraft(event.currentTarget.value)}
        onChange={(event) => move({ steps: event.currentTarget.value.trim(), zoom: undefined, range: undefined })}
      />
    </label>
  );
}

interface Props {
  source: Source;
  runs: string[];
  run: string | undefined;
  about: About | undefined;
  place: Place;
  move: Move;
}

const distinct = (values: (string | number | null)[]) => [...new Set(values.filter((v) => v !== null).map(String))];

export function Selectors({ source, runs, run, about, place, move }: Props) {
  const captures = about?.captures ?? [];
  const hosts = distinct(captures.map(({ host }) => host));
  const ranks = distinct(captures.filter(({ host }) => !place.host || host === place.host).map(({ rank }) => rank));
  const only = (values: string[]) => (values.length === 1 ? values[0] : "All");
  const time = fromSeconds(place.time);
  const unselected = { host: undefined, ranks: undefined, steps: undefined, time: undefined };
  const chooseRun = (run?: string) => move({ run, ...unselected, zoom: undefined, range: undefined, phase: undefined });
  return (
    <div class="selectors">
      {place.time && (
        <button type="button" class="chip" title="Show all of the run again" onClick={() => move({ time: undefined })}>
          {time ? time.map((end) => moment(end, (time[1] - time[0]) / 50)).join(" to ") : place.time} ✕
        </button>
      )}
      <Choice label="Run" value={run} choices={runs} onChange={chooseRun} />
      {hosts.length > 0 && (
        <Choice
          label="Host"
          value={place.host}
          none={only(hosts)}
          choices={hosts.length > 1 ? hosts.filter((host) => source.has("counters", { host })) : []}
          onChange={(host) => move({ host, ranks: undefined })}
        />
      )}
      <Choice
        label="Rank"
        value={place.ranks}
        none={only(ranks)}
        choices={ranks.length > 1 ? ranks.filter((ranks) => source.has("overview", { ranks })) : []}
        onChange={(ranks) => move({ ranks })}
      />
      {!source.isFixed && <StepsField steps={place.steps} move={move} />}
    </div>
  );
}
