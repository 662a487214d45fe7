import { useEffect, useRef, useState } from "preact/hooks";
import type { Hit } from "../data/answers";
import type { Scope } from "../data/source";
import { count } from "../format";

interface Props {
  scope: Scope;
  text: string;
  onText(text: string): void;
  /** The time to search on from. */
  from: number;
  onHit(hit: Hit): void;
}

export function Search({ scope, text, onText, from, onHit }: Props) {
  const [outcome, setOutcome] = useState("");
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    function focusOnSlash(event: KeyboardEvent) {
      if (event.key !== "/" || (event.target as Element).matches("input, textarea")) return;
      event.preventDefault();
      field.current?.focus();
    }
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);

  function go(direction: number) {
    if (!text) return;
    scope.source.ask("search", { ...scope.selection, text, direction, from: Math.round(from) }).then(
      (found) => {
        setOutcome(`${count(found.count)} ${found.count === 1 ? "match" : "matches"}`);
        if (found.hit) onHit(found.hit);
      },
      (error) => setOutcome(error.message),
    );
  }

  return (
    <>
      <input
        ref={field}
        type="search"
        placeholder="Search spans  /"
        aria-label="Search spans"
        value={text}
        onInput={(event) => {
          setOutcome("");
          onText(event.currentTarget.value);
        }}
        onKeyDown={(event) => event.key === "Enter" && go(event.shiftKey ? -1 : 1)}
      />
      <button type="button" aria-label="Previous match" disabled={!text} onClick={() => go(-1)}>
        ‹
      </button>
      <button type="button" aria-label="Next match" disabled={!text} onClick={() => go(1)}>
        ›
      </button>
      <output class="note">{outcome}</output>
    </>
  );
}
