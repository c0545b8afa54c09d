// JSON in which a number keeps all its digits, so that the amount paid is the amount released.
import { parse } from "lossless-json";

export type Fields = Record<string, unknown>;

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

export function parseObject(text: string): Fields {
  const value = parse(text);
  if (!isObject(value)) throw new SyntaxError("expected a JSON object");
  return value;
}

/** A record's value. What cannot be read has no fields, so it matches nothing. */
export function read(value: Buffer | null): Fields {
  if (value === null) return {};
  // With a schema registry, a zero byte and the schema's four-byte id come first.
  const start = value[0] === 0 ? 5 : 0;
  try {
    return parseObject(value.toString("utf8", start));
  } catch {
    return {};
  }
}
