// What tests/outside has started for this test file.

import assert from "node:assert/strict";
import { Client, GatewayError } from "quorate";

export const setting = JSON.parse(process.env.SETTING);

/** A `number` would round it. */
export const LARGE = 2n ** 64n + 1n;

export const connect = ({ url, token }, more = {}) => new Client({ url, token, ...more });
export const pay = (id, from, to, amount, more = {}) => ({ id, legs: [{ from, to, amount }], ...more });

/** The error of a call that must fail. */
export async function failure(call) {
  const error = await call.then(
    () => assert.fail("the call did not fail"),
    (error) => error,
  );
  assert.ok(error instanceof GatewayError, error);
  return error;
}

export async function take(count, stream) {
  const taken = [];
  for await (const item of stream) {
    if (taken.push(item) === count) break;
  }
  return taken;
}
