import { randomUUID } from "node:crypto";
import { type Decision, hasExpired } from "./decision.js";
import { type Gate, Refused } from "./gate.js";
import type { Fields } from "./json.js";
import { kindOf, NothingHappened, type Tool } from "./tool.js";

const START_WAIT_MS = 120_000;

/** Runs a released action at most once, and tells the gate what came of it. */
export async function execute(gate: Gate, tools: Map<string, Tool>, release: Decision): Promise<void> {
  const tool = tools.get(release.tool);
  const isRunByItsProposer = "gate.guarded" in release.metadata;
  if (!tool || isRunByItsProposer) return;
  let result: Fields;
  try {
    await start(gate, release);
    result = await run(gate, tool, release);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    if (error.code === "not_applicable") {
      console.warn(`skipped ${release.id}: ${error.message}`); // it is settled, or forgotten
      return;
    }
    if (error.code !== "id_reused") throw error; // our set-up is wrong, so the action must wait
    console.warn(`${release.id} was started before, so it is not run again`);
    result = gate.result(release, "unknown", { error: "an earlier delivery may have run it" });
  }
  await gate.send("results", result);
  console.log(`reported ${release.id} as ${result.status}`);
}

/** Every delivery asks under the same id, and the gate accepts only the first taker. */
async function start(gate: Gate, release: Decision): Promise<void> {
  const taker = randomUUID();
  const request = gate.result(release, "started", { id: `start-${release.id}`, taker });
  await gate.ask("results", request, ["receipts"], (receipt) => receipt.taker === taker, START_WAIT_MS);
}

async function run(gate: Gate, tool: Tool, release: Decision): Promise<Fields> {
  if (hasExpired(release)) return gate.result(release, "failed", { error: "its deadline had passed" });
  try {
    await tool.run(release.action, release.digest);
    return gate.result(release, "done");
  } catch (error) {
    console.error(`the tool failed on ${release.id}`, error);
    return gate.result(release, error instanceof NothingHappened ? "failed" : "unknown", { error: kindOf(error) });
  }
}
