import { stringify } from "lossless-json";
import { propose } from "./agent.js";
import { execute } from "./executor.js";
import { Gate } from "./gate.js";
import { parseObject } from "./json.js";
import { verify } from "./verifier.js";
import { vouchers } from "./vouchers.js";

const tools = new Map([["issue_voucher", vouchers]]);

async function withGate(role: Parameters<typeof Gate.open>[0], work: (gate: Gate) => Promise<void>): Promise<void> {
  const gate = await Gate.open(role);
  await work(gate).finally(() => gate.close());
}

/** The decision in hand is finished first. */
function onShutdown(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => controller.abort());
  return controller.signal;
}

const [command, json, ...rest] = process.argv.slice(2);
if (command === "propose" && json !== undefined && rest.length === 0) {
  const proposal = parseObject(json);
  await withGate("agent", async (gate) => {
    const ending = await propose(gate, proposal, 10 * 60_000);
    console.log(stringify(ending));
    process.exitCode = ending.route === "answer" ? 0 : 3;
  });
} else if (command === "verify" && json === undefined) {
  await withGate("worker", (gate) => gate.serve("verify", (request) => verify(gate, tools, request), onShutdown()));
} else if (command === "execute" && json === undefined) {
  await withGate("executor", (gate) => gate.serve("answer", (release) => execute(gate, tools, release), onShutdown()));
} else {
  console.error("usage: propose JSON | verify | execute");
  process.exitCode = 2;
}
