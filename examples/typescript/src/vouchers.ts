// The part to replace: a tool that issues vouchers through a shop's HTTP API.
import { LosslessNumber, stringify } from "lossless-json";
import type { Fields } from "./json.js";
import { NothingHappened, type Tool } from "./tool.js";

const { SHOP_URL = "http://127.0.0.1:8099" } = process.env;

export const vouchers: Tool = {
  async objection(action) {
    if (!isVoucher(action)) return "A voucher needs a customer and an amount.";
    return (await exists(action.resource)) ? null : "There is no such customer.";
  },

  async run(action, key) {
    if (!isVoucher(action)) throw new NothingHappened("a voucher needs a customer and an amount");
    const body = stringify({ key, customer: action.resource, amount: action.amount });
    const status = await call("voucher", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    if (status === 422) throw new NothingHappened("the shop refused the voucher");
    if (status !== 201) throw new Error(`the shop answered ${status}`);
  },

  tookEffect: (key) => exists(`voucher/${key}`),
};

/** The agent wrote the resource, and it goes into a URL. */
function isVoucher(action: Fields): action is { resource: string; amount: LosslessNumber } {
  const { resource, amount } = action;
  return typeof resource === "string" && /^customer\/[0-9]+$/.test(resource) && amount instanceof LosslessNumber;
}

async function exists(path: string): Promise<boolean> {
  const status = await call(path);
  if (status !== 200 && status !== 404) throw new Error(`the shop answered ${status}`);
  return status === 200;
}

async function call(path: string, init: RequestInit = {}): Promise<number> {
  const response = await fetch(`${SHOP_URL}/${path}`, { ...init, redirect: "manual", signal: AbortSignal.timeout(20_000) });
  await response.body?.cancel();
  return response.status;
}
