import type { Fields } from "./json.js";

/** One kind of action. Give each call a time limit. `key` is the same in `run` and in `tookEffect`. */
export interface Tool {
  /** Why the action is wrong, or null if it is right. Throws if it cannot tell. */
  objection(action: Fields): Promise<string | null>;
  run(action: Fields, key: string): Promise<void>;
  tookEffect(key: string): Promise<boolean>;
}

/** For `run` to throw where that is certain. Any other exception leaves the effect unknown. */
export class NothingHappened extends Error {}

/** What the gate is told of an exception. Its message stays in our log, as it may be long or private. */
export function kindOf(error: unknown): string {
  return error instanceof Error ? error.constructor.name : typeof error;
}
