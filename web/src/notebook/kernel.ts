// A notebook's kernel as the source. The page is in a frame, and python/stepscope/_notebook/widget.js passes its
// messages on.
import { useEffect, useState } from "preact/hooks";
import type { Range } from "../data/answers";
import type { Parameters, Selection, Source } from "../data/source";

/** What Python says of the chart. */
export interface ChartState {
  name: string;
  selection: Selection;
  edition: number;
  /** In seconds. */
  selected: Range | null;
  theme?: string;
}

type Reply = { id: string; answer?: string; error?: string };
type Incoming = { state: ChartState } | { reply: Reply };
type Outgoing =
  | { ready: true }
  | { height: number }
  | { selected: Range | null }
  | { question: { id: string; name: string; parameters: Parameters } };

export const tellNotebook = (message: Outgoing) => parent.postMessage(message, "*");

function listen(receive: (message: Incoming) => void): () => void {
  const listener = (event: MessageEvent) => event.source === parent && receive(event.data);
  addEventListener("message", listener);
  return () => removeEventListener("message", listener);
}

export function kernelSource(): Source {
  // The kernel's replies go to every view of a widget.
  const prefix = crypto.getRandomValues(new Uint32Array(2)).join("-");
  let asked = 0;

  function get(name: string, parameters: Parameters): Promise<string> {
    const id = `${prefix}-${asked++}`;
    return new Promise((resolve, reject) => {
      const stop = listen((message) => {
        if (!("reply" in message) || message.reply.id !== id) return;
        stop();
        const { answer, error } = message.reply;
        return answer === undefined ? reject(new Error(error)) : resolve(answer);
      });
      tellNotebook({ question: { id, name, parameters } });
    });
  }

  return {
    isFixed: false,
    has: () => true,
    ask: async (name, parameters) => JSON.parse(await get(name, parameters)),
    csv: async (name, parameters) => new Blob([await get(name, { ...parameters, csv: 1 })]),
  };
}

export function useChartState(): ChartState | undefined {
  const [state, setState] = useState<ChartState>();
  useEffect(() => {
    const stop = listen((message) => "state" in message && setState(message.state));
    tellNotebook({ ready: true });
    return stop;
  }, []);
  return state;
}
