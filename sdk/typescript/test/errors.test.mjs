// Each failure names its cause, and says whether the write ran.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { Client } from "quorate";
import { connect, failure, pay, setting } from "./setting.mjs";

const client = connect(setting.patient);
const summary = ({ status, code, ran }) => [status, code, ran];

/** A client of a server that stands in for a proxy. */
async function through(t, handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  await once(server, "listening");
  return connect({ ...setting.patient, url: `http://127.0.0.1:${server.address().port}` });
}

test("a refusal did not run", async () => {
  await client.put("word", "ten");
  assert.deepEqual(summary(await failure(client.add("word", 1n))), [422, "not_an_integer", false]);
  const stranger = connect({ ...setting.patient, token: "wrong" });
  assert.deepEqual(summary(await failure(stranger.put("a", "b"))), [401, "bad_token", false]);
  assert.deepEqual(summary(await failure(client.batchAppends(Array(10_001).fill("")))), [413, "too_large", false]);
  assert.deepEqual(summary(await failure(client.add("sum", 2 ** 53 + 2))), [422, "overflow", false]);
});

test("a repeat whose result was too large to keep did run", async () => {
  await client.put("k", "x".repeat(5000));
  const get = () => client.call(1, Uint8Array.of(1, 1, 0, 0, 0, ...Buffer.from("k")), { idempotencyKey: "large" });
  await get();
  assert.deepEqual(summary(await failure(get())), [410, "result_forgotten", true]);
});

test("a write whose answer is lost may have run, and its repeat runs once", async (t) => {
  const options = { idempotencyKey: "lost" };
  const lossy = await through(t, async ({ url, method, headers, socket }) => {
    await fetch(setting.patient.url + url, { method, headers, body: '{"amount":"5"}' });
    socket.destroy();
  });
  assert.deepEqual(summary(await failure(lossy.add("lost", 5n, options))), [undefined, "network", undefined]);
  assert.equal((await client.get("lost")).result.value, "5");
  assert.equal((await client.add("lost", 5n, options)).result.value, 5n);
});

test("another server's answer leaves a write unknown, and a read not run", async (t) => {
  for (const [status, body] of [
    [502, "<h1>Bad gateway</h1>"],
    [200, "<h1>Log in</h1>"],
    [200, '{"login":true}'],
    [500, "{}"],
  ]) {
    const proxied = await through(t, (_, response) => response.writeHead(status).end(body));
    assert.deepEqual(summary(await failure(proxied.put("a", "b"))), [status, "bad_answer", undefined]);
    assert.deepEqual(summary(await failure(proxied.batchAppends(["a"]))), [status, "bad_answer", undefined]);
    assert.deepEqual(summary(await failure(proxied.get("a"))), [status, "bad_answer", false]);
  }
});

test("an aborted write may have run only if it was sent", async (t) => {
  const controller = new AbortController();
  const silent = await through(t, () => controller.abort());
  const put = () => failure(silent.put("a", "b", { signal: controller.signal }));
  assert.deepEqual(summary(await put()), [undefined, "aborted", undefined]);
  assert.deepEqual(summary(await put()), [undefined, "aborted", false]);
});

test("a mistake is named, and nothing is sent", async () => {
  const offline = connect(setting.patient, { fetch: () => assert.fail("it was sent") });
  for (const [call, cause] of [
    [() => offline.put("a", "b", { idempotencykey: "x" }), /no option idempotencykey/],
    [() => offline.put("a", "b", { idempotencyKey: "x " }), /no space at either end/],
    [() => offline.put("a", "b", "x"), /options must be an object/],
    [() => offline.streamEvents({ form: 5 }).next(), /no option form/],
    [() => offline.streamEvents(5).next(), /options must be an object/],
    [() => offline.get(7), /a string or a Uint8Array/],
    [() => offline.get("\ud800"), /not Unicode/],
    [() => offline.account(undefined), /is undefined/],
    [() => offline.account(".."), /cannot be a name/],
    [() => offline.batchAppends("abc"), /a batch is an array/],
    [() => offline.transfer(pay("a", "b", "c", 1n, { hold_ms: Number.NaN })), /hold_ms is NaN/],
    [async () => new Client({ url: "127.0.0.1:7000", token: "x" }), /must be like http/],
    [async () => new Client({ url: setting.patient.url }), /token file/],
  ]) {
    const error = await failure(call());
    assert.deepEqual(summary(error), [undefined, "bad_request", false]);
    assert.match(error.message, cause);
  }
});

test("with no quorum a write's outcome is unknown, and its repeat runs once", async () => {
  const [hasty, options] = [connect(setting.hasty), { idempotencyKey: "stalled" }];
  // It must be connected, or it knows that it has sent nothing.
  while (!(await hasty.put("hello", "").catch(() => false)));
  process.kill(setting.replica, "SIGSTOP");
  const calls = [hasty.add("stalled", 5n, options), hasty.get("stalled")].map(failure);
  const [write, read] = await Promise.all(calls).finally(() => process.kill(setting.replica, "SIGCONT"));
  assert.deepEqual(summary(write), [504, "outcome_unknown", undefined]);
  assert.deepEqual(summary(read), [504, "no_quorum", false]);
  assert.equal((await client.add("stalled", 5n, options)).result.value, 5n);
  assert.match((await client.request(write.request)).fate, /^(ran|may_still_run)$/);
});
