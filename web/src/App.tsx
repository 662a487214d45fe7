import { useEffect, useState } from "preact/hooks";
import { useChosenTheme } from "./colours";
import type { Source } from "./data/source";
import { useAnswer } from "./data/useAnswer";
import { PAGES } from "./pages/all";
import { ScalingPage } from "./pages/Scaling";
import { Await, Empty } from "./parts/Await";
import { Selectors } from "./parts/Selectors";
import { lasting, linkTo, type Place, usePlace } from "./place";

const PULSE_MS = 1500;

function usePulse(isWanted: boolean): number {
  const [pulse, setPulse] = useState(0);
  useEffect(() => {
    if (!isWanted) return;
    const timer = setInterval(() => document.hidden || setPulse((beats) => beats + 1), PULSE_MS);
    return () => clearInterval(timer);
  }, [isWanted]);
  return pulse;
}

interface NavigationProps {
  pages: typeof PAGES;
  place: Place;
  current: string;
  isReport: boolean;
}

function Navigation({ pages, place, current, isReport }: NavigationProps) {
  return (
    <nav aria-label="Pages">
      <div class="brand">
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <path d="M1 10h4v5H1z" fill="var(--input)" />
          <path d="M6 6h4v9H6z" fill="var(--optimizer)" />
          <path d="M11 1h4v14h-4z" fill="var(--compute)" />
        </svg>
        stepscope
      </div>
      {pages.map(({ id, title, icon, startsGroup }) => (
        <a
          key={id}
          class={startsGroup ? "starts-group" : undefined}
          href={linkTo({ page: id, ...lasting(place) })}
          aria-current={id === current ? "page" : undefined}
        >
          <svg viewBox="0 0 16 16" aria-hidden="true">
            <path d={icon} />
          </svg>
          {title}
        </a>
      ))}
      {isReport && (
        <p class="aside">
          A saved report. It leaves out queries, span arguments and the ends of long tables;{" "}
          <code>stepscope serve</code> has them.
        </p>
      )}
    </nav>
  );
}

export function App({ source }: { source: Source }) {
  const [place, move] = usePlace();
  const theme = useChosenTheme(place.theme);
  const pulse = usePulse(!source.isFixed);
  const runs = useAnswer({ source, selection: {}, edition: pulse }, "runs");
  // The first run stays the chosen one when a new run comes before it in the list.
  const [first, setFirst] = useState<string>();
  if (!first && runs.answer) setFirst(runs.answer.runs[0]);
  const run = place.run ?? first;
  const latest = useAnswer({ source, selection: { run }, edition: pulse }, "about", run ? {} : null);
  const [about, setAbout] = useState(latest.answer);
  if (latest.answer && latest.answer.edition !== about?.edition) setAbout(latest.answer);
  const current = source.isFixed || about?.run === run ? about : undefined;
  const error = runs.error ?? latest.error;
  // A scaling study can come with no runs to look into.
  const isStudy = runs.answer?.runs.length === 0 && !runs.answer.waiting;
  const pages = isStudy ? PAGES.filter(({ id }) => id === "scaling") : PAGES;
  const page = pages.find(({ id }) => id === place.page) ?? pages[0];
  const { host, ranks, steps, time } = place;
  useEffect(() => {
    document.title = [page.title, run, "stepscope"].filter(Boolean).join(" · ");
  }, [page, run]);
  return (
    <>
      <Navigation pages={pages} place={place} current={page.id} isReport={source.isFixed && !isStudy} />
      <header>
        <h1>{page.title}</h1>
        {current?.live && (
          <span class={error || source.isFixed ? "badge" : "badge live"}>
            {source.isFixed ? "Was running" : error ? "Disconnected" : "Live"}
          </span>
        )}
        {page.id === "scaling" ? (
          <div class="selectors" />
        ) : (
          <Selectors {...{ source, place, move, run }} runs={runs.answer?.runs ?? []} about={current} />
        )}
        <button
          type="button"
          class="icon"
          aria-label={`Use the ${theme === "dark" ? "light" : "dark"} theme`}
          onClick={() => move({ theme: theme === "dark" ? "light" : "dark" }, true)}
        >
          <svg viewBox="0 0 16 16" aria-hidden="true">
            <circle cx="8" cy="8" r="6" />
            <path d="M8 2a6 6 0 0 1 0 12z" fill="currentColor" />
          </svg>
        </button>
      </header>
      <main key={`${run} ${page.id}`} class={page.id}>
        {isStudy ? (
          <ScalingPage scope={{ source }} runs={[]} />
        ) : runs.answer?.waiting ? (
          <Empty title="Waiting for a run" advice="It appears here once a job is recorded into this folder." />
        ) : (
          <Await on={{ answer: current, error: current ? undefined : error, isBusy: !current && !error }}>
            {(about) => (
              <page.Component
                scope={{ source, selection: { run, host, ranks, steps, time }, edition: about.edition }}
                runs={runs.answer?.runs ?? []}
                {...{ about, place, move }}
              />
            )}
          </Await>
        )}
      </main>
    </>
  );
}
