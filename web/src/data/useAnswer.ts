import { useEffect, useRef, useState } from "preact/hooks";
import type { Answers } from "./answers";
import { type Parameters, type Scope, type Source, toQuery } from "./source";

export interface Pending<Answer> {
  /** While a new answer is on its way, the one before. */
  answer?: Answer;
  error?: Error;
  isBusy: boolean;
}

/** Several pages ask these, and each takes seconds on a large run. */
const SHARED = ["overview", "steps"];
const latest = new WeakMap<Source, Map<string, { key: string; answer: Promise<unknown> }>>();

function ask<Name extends keyof Answers>(source: Source, name: Name, parameters: Parameters, key: string) {
  if (!SHARED.includes(name)) return source.ask(name, parameters);
  const held = latest.get(source) ?? new Map();
  latest.set(source, held);
  if (held.get(name)?.key !== key) {
    const answer = source.ask(name, parameters);
    held.set(name, { key, answer });
    answer.catch(() => held.delete(name));
  }
  return held.get(name).answer as Promise<Answers[Name]>;
}

/**
 * Asks for the scope's selection; with null parameters, asks nothing. One question is out at a time and only the
 * latest waits behind it, so that dragging does not flood the server.
 */
export function useAnswer<Name extends keyof Answers>(
  scope: Scope,
  name: Name,
  parameters: Parameters | null = {},
): Pending<Answers[Name]> {
  const all = { ...scope.selection, ...parameters };
  const key = parameters && `${scope.edition} ${name} ${toQuery(all)}`;
  const [state, setState] = useState<{ key?: string; answer?: Answers[Name]; error?: Error }>({});
  const isAsking = useRef(false);
  useEffect(() => {
    if (!key || isAsking.current || state.key === key) return;
    isAsking.current = true;
    ask(scope.source, name, all, key)
      .then(
        (answer) => ({ key, answer }),
        (error) => ({ key, error }),
      )
      .then((settled) => {
        isAsking.current = false;
        setState(settled);
      });
  });
  return key ? { answer: state.answer, error: state.error, isBusy: state.key !== key } : { isBusy: false };
}
