import { type Decision, hasExpired } from "./decision.js";
import type { Gate } from "./gate.js";
import type { Fields } from "./json.js";
import { kindOf, type Tool } from "./tool.js";

/** Checks an action before its release, or finds out afterwards whether it took effect. */
export async function verify(gate: Gate, tools: Map<string, Tool>, request: Decision): Promise<void> {
  const tool = tools.get(request.tool);
  if (!tool || hasExpired(request)) return;
  const result = await check(gate, tool, request);
  if (!hasExpired(request)) await gate.send("results", result);
}

async function check(gate: Gate, tool: Tool, request: Decision): Promise<Fields> {
  try {
    if (request.operation === "readback") {
      // Here `done` means that the action took effect.
      return (await tool.tookEffect(request.digest))
        ? gate.result(request, "done")
        : gate.result(request, "failed", { error: "the readback did not confirm it" });
    }
    if (request.reason !== "verification_required") {
      // A yes would vouch for the text too.
      return gate.result(request, "failed", { error: "this worker checks only actions" });
    }
    const objection = await tool.objection(request.action);
    return gate.result(request, "done", { correct: objection === null, reason: objection });
  } catch (error) {
    console.error(`the check failed on ${request.id}`, error);
    return gate.result(request, "failed", { error: kindOf(error) });
  }
}
