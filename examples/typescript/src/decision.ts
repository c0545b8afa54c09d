import { isLosslessNumber } from "lossless-json";
import { type Fields, isObject } from "./json.js";

/** A record of `answer` or `verify`. Its action is the current version, which a reviewer may have edited. */
export interface Decision {
  id: string;
  agent: string;
  operation: string;
  reason: string;
  digest: string;
  expiry: number;
  tool: string;
  action: Fields;
  metadata: Fields;
}

const textOf = (value: unknown) => (typeof value === "string" ? value : "");
const fieldsOf = (value: unknown) => (isObject(value) ? value : {});

/** Undefined for anything but a decision of this route. Fields that it does not know are ignored. */
export function decisionOf(fields: Fields, route: string): Decision | undefined {
  const { action, metadata } = fieldsOf(fields.proposal);
  const decision = {
    id: textOf(fields.decision_id),
    agent: textOf(fields.agent),
    operation: textOf(fields.operation),
    reason: textOf(fields.reason),
    digest: textOf(fields.digest),
    expiry: fields.expires_at === null ? Infinity : Date.parse(textOf(fields.expires_at)),
    tool: textOf(fieldsOf(action).name),
    action: fieldsOf(action),
    metadata: fieldsOf(metadata),
  };
  const isDecision =
    isLosslessNumber(fields.format) &&
    fields.format.value === "1" &&
    fields.route === route &&
    /^[\w-]{1,100}$/.test(decision.id) &&
    /^sha256:[0-9a-f]{64}$/.test(decision.digest) &&
    !Number.isNaN(decision.expiry) &&
    isObject(fields.proposal);
  return isDecision ? decision : undefined;
}

export function hasExpired(decision: Decision): boolean {
  return Date.now() >= decision.expiry;
}
