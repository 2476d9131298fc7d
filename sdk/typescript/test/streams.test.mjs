// Streams, through a gateway that this file starts and kills.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { connect, failure, LARGE, pay, setting, take } from "./setting.mjs";

const [steady, fragile] = [connect(setting.north), connect({ ...setting.north, url: `http://${setting.listen}` })];
const send = (id) => steady.transfer(pay(id, setting.north.account, setting.south.account, LARGE));
const next = async (stream) => (await stream.next()).value;

/** Returns a function that kills it. */
async function startGateway(t) {
  const [program, ...words] = [...setting.gateway, "--json", "--listen", setting.listen];
  const gateway = spawn(program, words, { stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(gateway, "exit");
  const kill = () => gateway.kill("SIGKILL") && ended;
  t.after(kill);
  await Promise.race([once(gateway.stdout, "data"), ended.then(() => assert.fail("the gateway did not start"))]);
  return kill;
}

test("a first connection that fails is an error", async () => {
  assert.equal((await failure(fragile.streamEvents().next())).code, "network");
});

test("both streams carry on across a gateway's restart, with no gap or repeat", async (t) => {
  const kill = await startGateway(t);
  const first = await send("before");
  const retries = new EventTarget();
  const onRetry = ({ code }) => retries.dispatchEvent(new Event(code));
  const [events, blocks] = [fragile.streamEvents({ onRetry }), fragile.streamBlocks({ from: first.height })];
  const [early, block] = [[await next(events), await next(events), await next(events)], await next(blocks)];

  const retried = once(retries, "network");
  const resumed = take(2, events);
  await kill();
  await retried;
  await send("while down");
  await startGateway(t);
  const last = await send("after");

  const seen = [...early, ...(await resumed)];
  assert.deepEqual(seen, (await steady.events()).result.events);
  assert.deepEqual(
    seen.slice(2).map(({ transfer }) => transfer.id),
    ["before", "while down", "after"],
  );
  const heights = [block, ...(await take(last.height - first.height, blocks))].map(({ height }) => height);
  assert.deepEqual(
    heights,
    Array.from(heights, (_, at) => first.height + at),
  );
});

test("leaving a loop frees its place at the gateway", async () => {
  // The gateway serves 64 at once.
  for (let opened = 0; opened < 70; opened++) assert.equal((await take(1, steady.streamEvents()))[0].number, 1);
});

test("an abort ends a stream that is waiting", async () => {
  const controller = new AbortController();
  const from = (await steady.events()).result.next - 1;
  const stream = steady.streamEvents({ from, signal: controller.signal });
  assert.equal((await next(stream)).number, from);
  const ended = failure(stream.next());
  controller.abort();
  assert.equal((await ended).code, "aborted");
});

test("a repeat is dropped, and a gap is an error", async (t) => {
  const server = createServer((_, response) => {
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    for (const number of [1, 1, 2, 4]) response.write(`id: ${number}\ndata: {"number":${number}}\n\n`);
  }).listen(0, "127.0.0.1");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  await once(server, "listening");
  const stream = connect({ url: `http://127.0.0.1:${server.address().port}`, token: "any" }).streamEvents();
  assert.deepEqual([await next(stream), await next(stream)], [{ number: 1 }, { number: 2 }]);
  const { code, message } = await failure(stream.next());
  assert.deepEqual([code, message], ["bad_answer", "event 4 came in place of 3"]);
});

test("revoking its key ends a stream", async () => {
  const stream = steady.streamBlocks({ from: (await send("last")).height });
  await next(stream);
  execFileSync(setting.revoke[0], setting.revoke.slice(1));
  assert.equal((await failure(take(Number.POSITIVE_INFINITY, stream))).code, "permission_denied");
});
