// Every method, against real gateways. The last test needs the others to have run.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { transferRef, verifyReceipt } from "quorate";
import { connect, failure, LARGE, pay, setting, take } from "./setting.mjs";

const sent = [];
function recording(url, options) {
  sent.push({ method: options.method.toLowerCase(), url: new URL(url) });
  return fetch(url, options);
}
const [north, south] = [setting.north, setting.south].map((party) => connect(party, { fetch: recording }));
const [ours, theirs, stem] = [setting.north.account, setting.south.account, setting.stem];
const BINARY = Uint8Array.of(0xff, 0, 0xfe);
const result = async (call) => (await call).result;
const balance = async (client, name) => (await result(client.account(name))).balance;

test("any key and any value survive", async () => {
  const keys = ["", ".", "..", `${stem}/a/../add`, `${stem} ?#%2e+é😀`, BINARY];
  const roundTrip = async (key) => {
    await north.put(key, BINARY);
    assert.deepEqual(await result(north.get(key)), { value: BINARY });
    assert.deepEqual(await result(north.compareAndSet(key, Buffer.from(BINARY), "12")), { swapped: true });
    assert.deepEqual(await result(north.compareAndSet(key, null, "other")), { swapped: false });
    assert.deepEqual(await result(north.get(key)), { value: "12" });
    assert.deepEqual(await result(north.delete(key)), { deleted: true });
    assert.equal((await failure(north.get(key))).code, "unknown_key");
    assert.deepEqual(await result(north.add(key, 2n ** 53n + 1n)), { value: 2n ** 53n + 1n });
    await north.delete(key);
  };
  await Promise.all(keys.map(roundTrip));
});

test("a scan pages through keys that are not UTF-8", async () => {
  const prefix = Uint8Array.of(...Buffer.from(stem), 0xff);
  const entries = [1, 2, 3].map((last) => ({ key: Uint8Array.of(...prefix, last), value: String(last) }));
  assert.deepEqual(
    (await north.batchPuts(entries)).map(({ ok }) => ok),
    [true, true, true],
  );
  const first = await result(north.scan({ prefix, limit: 2 }));
  assert.deepEqual(first, { entries: entries.slice(0, 2), next: entries[2].key });
  assert.deepEqual(await result(north.scan({ prefix, from: first.next })), { entries: entries.slice(2), next: null });
});

test("records are read back by their numbers", async () => {
  assert.deepEqual(await result(north.append("first")), { number: 1 });
  const batch = await north.batchAppends(["second", BINARY]);
  assert.deepEqual(
    batch.map((item) => item.result.number),
    [2, 3],
  );
  assert.deepEqual((await north.record(3)).record, BINARY);
});

test("an application takes and gives raw bytes", async () => {
  const key = `${stem}-raw`;
  await north.put(key, Uint8Array.of(0xff));
  const get = Uint8Array.of(1, key.length, 0, 0, 0, ...Buffer.from(key));
  assert.deepEqual(await result(north.call(1, get)), { value: Uint8Array.of(1, 1, 0, 0, 0, 0xff) });
});

test("a module is called, read and listed by its name", async () => {
  const { module } = setting;
  const { receipt } = await north.call(module, "emit one", { receipt: true });
  const [proved] = verifyReceipt(JSON.stringify(receipt), readFileSync(setting.cluster, "utf8")).operations;
  const asked = { module, operation: new TextEncoder().encode("emit one") };
  assert.deepEqual([proved.kind, proved.asked], ["module.call", asked]);
  await north.call(module, "put colour green");
  assert.deepEqual(await result(north.read(module, "get colour")), { value: "green" });
  assert.equal((await failure(north.read(module, "put colour red"))).code, "invalid");
  assert.equal((await failure(north.call("absent", ""))).code, "unknown_module");
  const told = async (client) => (await result(client.moduleEvents(module))).events.map(({ data }) => data);
  assert.deepEqual([await told(north), await told(south)], [["one"], []]);
  assert.ok((await result(north.modules())).modules.some(({ name }) => name === module));
});

test("accounts are opened, listed and closed", async () => {
  const [asset, owner] = ["EUR", setting.north.key];
  // These names must not be taken for an amount or for bytes.
  const [a, b] = [{ amount: "ten" }, { hex: "00" }].map((metadata, at) => ({ name: `${stem}/${at}`, asset, metadata }));
  await north.openAccount(a);
  const [opened, clash] = await north.batchAccounts([b, { name: theirs, asset }]);
  assert.deepEqual([opened.ok, clash.ok, clash.error.code], [true, false, "account_exists"]);
  await north.setAccountState(b.name, "closed");
  assert.deepEqual(await result(south.payee(b.name)), { asset, owner, state: "closed", scale: null });
  assert.deepEqual(await result(north.account(a.name)), { asset, owner, overdraft: false, balance: 0n, held: 0n });

  const first = await result(north.accounts({ prefix: `${stem}/`, limit: 1, height: opened.height }));
  const second = await result(north.accounts({ prefix: `${stem}/`, from: first.next, at: new Date(4e12) }));
  assert.deepEqual(
    [...first.accounts, ...second.accounts],
    [
      { ...a, owner, overdraft: false, balance: 0n, state: "open" },
      { ...b, owner, overdraft: false, balance: 0n, state: "closed" },
    ],
  );
});

test("an asset's cap and issue are exact", async () => {
  const [asset, mint, vault] = [setting.asset, `${stem}-mint`, `${stem}-vault`];
  await north.batchAccounts([
    { name: mint, asset, overdraft: true },
    { name: vault, asset },
  ]);
  await north.transfer(pay("issue", mint, vault, LARGE));
  const expected = { scale: 2, issuer: setting.north.key, cap: 2n ** 100n + 1n, issued: LARGE, rule: null };
  assert.deepEqual(await result(north.asset(asset)), expected);
  assert.equal(await balance(north, mint), -LARGE);
});

test("a payment is exact in every report, and can be paid back", async () => {
  const [before, payment] = [await balance(south, theirs), pay("a/b ?", ours, theirs, LARGE, { memo: "rent" })];
  const standing = await result(north.transfer(payment));
  assert.deepEqual([standing.status, standing.ref], ["posted", transferRef(setting.north.key, payment.id)]);
  assert.deepEqual(await result(north.findTransfer(payment.id)), { ...standing, transfer: payment });
  await south.reverse(standing.ref, { id: "back", amount: LARGE - 2n });
  assert.deepEqual((await result(south.transferByRef(standing.ref))).reversed, [LARGE - 2n]);

  const balances = ({ entries }) => entries.map((entry) => entry.balance);
  const newest = await result(south.history(theirs, { limit: 1 }));
  const older = await result(south.history(theirs, { from: newest.next }));
  assert.deepEqual([newest, older].map(balances), [[before + 2n], [before + LARGE, before]]);
  const period = { since: "2020-01-01", until: new Date(4e12) };
  const oldest = await result(south.statement(theirs, { ...period, limit: 1 }));
  const later = await result(south.statement(theirs, { ...period, from: oldest.next }));
  assert.deepEqual([oldest.opening, ...[oldest, later].map(balances)], [0n, [before], [before + LARGE, before + 2n]]);

  const { events, next } = await result(south.events({ from: 3, limit: 1 }));
  assert.deepEqual([events[0].transfer, next], [payment, 4]);
  assert.deepEqual(await take(1, south.streamEvents({ from: 3 })), events);
});

test("holds and offers are settled by id and by ref", async () => {
  const hold = (id, more) => pay(id, ours, theirs, LARGE, { hold_ms: 600_000, ...more });
  const offer = pay("offer", theirs, ours, LARGE, { offer_ms: 600_000 });
  const made = await north.batchTransfers([hold("a"), hold("b"), hold("c", { settler: theirs }), hold("d"), offer]);
  const [, , c, d, offered] = made.map((item) => item.result.ref);
  assert.equal((await result(north.account(ours))).held, 4n * LARGE);
  const settled = await Promise.all([
    north.postHold("a"),
    north.voidHold("b"),
    south.postByRef(c, { amount: LARGE - 2n }),
    north.voidByRef(d),
    south.acceptOffer(offered),
  ]);
  assert.deepEqual(
    settled.map(({ result }) => result.posted_amount ?? result.status),
    ["posted", "voided", LARGE - 2n, "voided", "posted"],
  );
});

test("each item of a batch has its own result, and a transfer its own receipt", async () => {
  const items = [pay("one", ours, theirs, 1n), pay("two", ours, theirs, 2n ** 120n), { id: "three" }];
  const [paid, refused, malformed, last] = await north.batchTransfers([...items, pay("four", ours, theirs, LARGE)]);
  assert.deepEqual([paid.result.status, last.result.status], ["posted", "posted"]);
  assert.deepEqual([refused.error.status, refused.error.code, refused.error.ran], [422, "overdraft", false]);
  assert.deepEqual([malformed.error.status, malformed.error.code, malformed.error.ran], [422, "bad_request", false]);
  assert.match(malformed.error.message, /legs/);
  const verdict = await north.verify(await north.receipt(last.request));
  assert.equal(verdict.outcome, "paid");
  assert.deepEqual(
    verdict.operations.map(({ decoded }) => decoded.transfer.legs[0].amount),
    [LARGE],
  );
});

test("a request is found again, with its receipt and its block", async () => {
  const [key, amount] = [`${stem}-sum`, 2n ** 62n + 1n];
  const added = await north.add(key, amount);
  const put = await north.put(key, "17");
  assert.deepEqual(await north.request(put.request), {
    fate: "ran",
    height: put.height,
    results: [{ status: "done" }],
  });
  const receipt = await north.receipt(added.request, { from_header: put.height });
  assert.equal((await north.verify(JSON.stringify(receipt))).signed_height, put.height);

  const blocks = await take(put.height - added.height + 1, north.streamBlocks({ from: added.height }));
  assert.deepEqual(await north.block(added.height), blocks[0]);
  assert.deepEqual(
    blocks.flatMap(({ operations }) => operations.map(({ decoded }) => decoded)),
    [
      { type: "add", key, amount, value: amount },
      { type: "put", key, value: "17" },
    ],
  );
});

test("the cluster reports on itself", async () => {
  const { mode, replicas } = await north.status();
  assert.deepEqual([mode, replicas.map(({ id }) => id)], ["pbft", [0, 1, 2, 3, 4]]);
  assert.deepEqual(await north.evidence(), { evidence: [] });
});

test("those calls used every route and parameter of /openapi.json", () => {
  // The client sends a scan's keys in hexadecimal, and `receipt` is the same for every route.
  const isCovered = (path, name) => name === "receipt" || (path === "/v1/kv" && ["prefix", "from"].includes(name));
  const unused = Object.entries(setting.paths).flatMap(([path, methods]) =>
    Object.entries(methods).flatMap(([method, parameters]) => {
      const pattern = new RegExp(`^${path.replace(/{\w+}/g, "[^/]*")}$`);
      const calls = sent.filter((call) => call.method === method && pattern.test(call.url.pathname));
      const isUsed = (name) => isCovered(path, name) || calls.some(({ url }) => url.searchParams.has(name));
      const missing = calls.length > 0 ? parameters.filter((name) => !isUsed(name)) : ["at all"];
      return missing.map((name) => `${method} ${path}: ${name}`);
    }),
  );
  assert.ok("/v1/transfers" in setting.paths);
  assert.deepEqual(unused, []);
});
