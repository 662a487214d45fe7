// Where the user is: the page, the selection and each page's own state. It lives in the URL's fragment.
import { useEffect, useState } from "preact/hooks";
import { toQuery } from "./data/source";

export type Place = Record<string, string | undefined>;

/** What carries over from one page to the next. */
export function lasting({ run, host, ranks, steps, time, theme }: Place): Place {
  return { run, host, ranks, steps, time, theme };
}

export const linkTo = (place: Place) => `#${toQuery(place)}`;

const read = (): Place => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** A change that is `passing`, such as a zoom, makes no entry in the history. */
export type Move = (change: Place, passing?: boolean) => void;

export function usePlace(): [Place, Move] {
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
