// `JSON.parse` judges the syntax. It hides repeated fields, rounds integers and takes 1.0 for 1, so it cannot read.

import { ReceiptError } from "./errors.js";
import { printable } from "./text.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[\w.+-]+/g;
const INTEGER = /^(0|[1-9]\d{0,19})$/;

/** A JSON object's fields in order, repeats included. */
export class JsonObject {
  readonly entries: [string, unknown][] = [];

  constructor(namesAndValues: unknown[]) {
    for (let at = 0; at < namesAndValues.length; at += 2) {
      this.entries.push([namesAndValues[at] as string, namesAndValues[at + 1]]);
    }
  }
}

/** An unsigned integer becomes a bigint, and an object a `JsonObject`. */
export function parseJson(text: string): unknown {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new ReceiptError(`it is not JSON: ${printable((error as Error).message, 200)}`);
  }
  const values: unknown[] = [];
  const starts: number[] = [];
  for (const [token] of text.matchAll(TOKEN)) {
    if (token === "[" || token === "{") starts.push(values.length);
    else if (token === "]") values.push(values.splice(starts.pop() ?? 0));
    else if (token === "}") values.push(new JsonObject(values.splice(starts.pop() ?? 0)));
    else values.push(INTEGER.test(token) ? BigInt(token) : JSON.parse(token));
  }
  return values[0];
}
