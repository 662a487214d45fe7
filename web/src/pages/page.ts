import type { About } from "../data/answers";
import type { Scope } from "../data/source";
import type { Move, Place } from "../place";

export interface PageProps {
  scope: Scope;
  about: About;
  runs: string[];
  place: Place;
  move: Move;
}
