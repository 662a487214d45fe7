import { useEffect, useRef, useState } from "preact/hooks";
import type { Answers } from "./answers";
import { type Parameters, type Scope, toQuery } from "./source";

export interface Pending<Answer> {
  /** While a new answer is on its way, the one before. */
  answer?: Answer;
  error?: Error;
  isBusy: boolean;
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
    scope.source
      .ask(name, all)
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
