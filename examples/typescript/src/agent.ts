import { randomUUID } from "node:crypto";
import type { Gate } from "./gate.js";
import type { Fields } from "./json.js";

/** Time for the ending that the gate writes at the deadline to arrive. */
const GRACE_MS = 60_000;

/** Returns a decision on `answer` or `declined`. Nothing is released or started once `patienceMs` has passed. */
export function propose(gate: Gate, proposal: Fields, patienceMs: number): Promise<Fields> {
  // A new id each time, as the gate does not reply to a repeat. The action's idempotency_key makes retries safe.
  const id = randomUUID();
  const deadline = new Date(Date.now() + patienceMs).toISOString();
  return gate.ask(
    "proposals",
    { ...proposal, id, deadline },
    ["answer", "declined"],
    (ending) => ending.proposal_id === id,
    patienceMs + GRACE_MS,
  );
}
