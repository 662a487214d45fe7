// Where the user is: the page, the selection and each page's own state. It lives in the URL's fragment.
import { useEffect, useState } from "preact/hooks";
import { toQuery } from "./data/source";

export type Place = Record<string, string | undefined>;

/** What carries over from one page to the next. */
export function lasting({ run, host, ranks, steps, time, theme }: Place): Place {
  return { run, host, ranks, steps, time, theme };
}

export const linkTo = (place: Place) => `#${toQuery(place)}`;

const fromLink = (link: string): Place => Object.fromEntries(new URLSearchParams(link.slice(1)));
const read = () => fromLink(location.hash);

/** A change that is `passing`, such as a zoom, makes no entry in the history. */
export type Move = (change: Place, passing?: boolean) => void;

function usePlaceInUrl(): [Place, Move] {
  const [place, setPlace] = useState(read);
  useEffect(() => {
    const follow = () => setPlace(read());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const move: Move = (change, passing) => {
    history[passing ? "replaceState" : "pushState"](null, "", linkTo({ ...read(), ...change }));
    setPlace(read());
  };
  return [place, move];
}

function usePlaceInMemory(): [Place, Move] {
  const [place, setPlace] = useState<Place>({});
  useEffect(() => {
    function follow(event: MouseEvent) {
      const link = (event.target as Element).closest("a[href^='#']")?.getAttribute("href");
      if (!link) return;
      event.preventDefault();
      setPlace(fromLink(link));
    }
    addEventListener("click", follow);
    return () => removeEventListener("click", follow);
  }, []);
  return [place, (change) => setPlace((before) => fromLink(linkTo({ ...before, ...change })))];
}

/** A report in a notebook or in MLflow has no URL of its own: a link would load the page around it into its frame. */
export const usePlace = /^(about|blob|data):/.test(location.protocol) ? usePlaceInMemory : usePlaceInUrl;
