// What `verifyReceipt` makes of real receipts. Nothing but a payment may look like one.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Cluster, ClusterError, ReceiptError, verifyReceipt } from "quorate";
import { connect, failure, LARGE, pay, setting } from "./setting.mjs";

const cluster = new Cluster(readFileSync(setting.cluster));
const [north, south] = [connect(setting.north), connect(setting.south)];
const [ours, theirs, stem] = [setting.north.account, setting.south.account, setting.stem];
const RECEIPT = { receipt: true };
const bytes = (text) => new TextEncoder().encode(text);

/** Its outcome, and the amount of each leg that it proves paid. */
async function proved(call) {
  const { operations, payments } = verifyReceipt(await call, cluster);
  return [...operations.map(({ outcome }) => outcome), ...payments.flatMap(({ legs }) => legs.map((it) => it.amount))];
}

test("a payment is read from the receipt, and not from the answer around it", async () => {
  const answer = await north.transfer(pay("rent", ours, theirs, LARGE, { memo: "é", metadata: { a: "b" } }), RECEIPT);
  const proof = verifyReceipt({ ...answer, height: 1, result: { status: "voided" } }, cluster);
  const leg = { from: ours, to: theirs, amount: LARGE, asset: undefined, reversed: undefined };
  const [height, time] = [BigInt(answer.height), BigInt(answer.result.time)];
  const payment = { id: "rent", legs: [leg], memo: "é", metadata: { a: "b" }, height, time };
  assert.deepEqual(proof.payments, [{ ...payment, ref: undefined, sender: undefined }]);
  assert.deepEqual([proof.client, proof.request, proof.toleratedLiars], [setting.north.key, answer.request, 1]);
  assert.deepEqual(verifyReceipt(Buffer.from(JSON.stringify(answer.receipt)), readFileSync(setting.cluster)), proof);

  const { ref } = answer.result;
  assert.deepEqual(await proved(south.reverse(ref, { id: "back", amount: 7n }, RECEIPT)), ["posted"]);
  assert.deepEqual(verifyReceipt(await south.transferByRef(ref, RECEIPT), cluster).payments, [
    { ...payment, legs: [{ ...leg, asset: "EUR", reversed: 7n }], ref, sender: setting.north.key },
  ]);
  assert.deepEqual(await proved(south.findTransfer("back", RECEIPT)), ["paid", 7n]);
});

test("a refusal is no payment, even under the id or the idempotency key of one", async () => {
  const once = { ...RECEIPT, idempotencyKey: "once" };
  assert.deepEqual(await proved(north.transfer(pay("small", ours, theirs, 1n), once)), ["paid", 1n]);
  for (const [code, transfer, options] of [
    ["overdraft", pay("huge", ours, theirs, 2n ** 120n), RECEIPT],
    ["id_reused", pay("small", ours, theirs, 1000n), RECEIPT],
    ["idempotency_key_reused", pay("other", ours, theirs, 1000n), once],
  ]) {
    const { operations, payments } = verifyReceipt(await failure(north.transfer(transfer, options)), cluster);
    assert.deepEqual([operations[0].outcome, operations[0].code, payments], ["refused", code, []]);
  }
});

test("a hold is a payment only once it is posted, and only of what was posted", async () => {
  const [card, unused] = ["card", "unused"].map((id) => pay(id, ours, theirs, LARGE, { hold_ms: 600_000 }));
  const held = await north.transfer(card, RECEIPT);
  const { ref } = held.result;
  assert.deepEqual(await proved(held), ["held"]);
  assert.deepEqual(await proved(south.transferByRef(ref, RECEIPT)), ["held"]);
  assert.deepEqual(await proved(north.postByRef(ref, { amount: 3n }, RECEIPT)), ["posted"]);
  assert.deepEqual(await proved(north.transfer(card, RECEIPT)), ["paid", 3n]);
  assert.deepEqual(await proved(north.findTransfer("card", RECEIPT)), ["paid", 3n]);
  assert.deepEqual(await proved(south.transferByRef(ref, RECEIPT)), ["paid", 3n]);

  await north.transfer(unused);
  assert.deepEqual(await proved(north.voidHold("unused", RECEIPT)), ["voided"]);
  assert.deepEqual(await proved(north.transfer(unused, RECEIPT)), ["voided"]);
});

test("an offer is no payment until it is accepted, and a lapsed hold never is", async () => {
  const offered = await south.transfer(pay("bill", ours, theirs, 5n, { offer_ms: 600_000 }), RECEIPT);
  assert.deepEqual(await proved(offered), ["offered"]);
  assert.deepEqual(await proved(north.acceptOffer(offered.result.ref, RECEIPT)), ["posted"]);
  assert.deepEqual(await proved(south.findTransfer("bill", RECEIPT)), ["paid", 5n]);

  await north.transfer(pay("brief", ours, theirs, 5n, { hold_ms: 1 }));
  for await (const { kind } of north.streamEvents()) if (kind === "expired") break;
  assert.deepEqual(await proved(north.findTransfer("brief", RECEIPT)), ["expired"]);
});

test("a payment's bytes in the log are no payment", async () => {
  const [{ bytes }] = verifyReceipt(await north.transfer(pay("copied", ours, theirs, 1n), RECEIPT), cluster).operations;
  assert.deepEqual(await proved(north.append(bytes, RECEIPT)), ["done"]);
});

test("every other operation is decoded, and is no payment", async () => {
  const [key, name, owner] = [`${stem}-key`, `${stem}-account`, setting.north.key];
  const { balance } = (await north.account(ours)).result;
  for (const [kind, call, pick, expected] of [
    ["kv.put", () => north.put(key, "1", RECEIPT), (it) => it.asked.value, bytes("1")],
    ["kv.cas", () => north.compareAndSet(key, "1", "2", RECEIPT), (it) => it.value, true],
    ["kv.add", () => north.add(key, -(2n ** 62n), RECEIPT), (it) => it.value, 2n - 2n ** 62n],
    ["kv.get", () => north.get(key, RECEIPT), (it) => it.value, bytes(`${2n - 2n ** 62n}`)],
    ["kv.scan", () => north.scan({ prefix: key }, RECEIPT), (it) => it.value.entries[0].key, bytes(key)],
    ["kv.delete", () => north.delete(key, RECEIPT), (it) => it.value, true],
    ["ledger.open", () => north.openAccount({ name, asset: "EUR" }, RECEIPT), (it) => it.asked.name, name],
    ["ledger.set_state", () => north.setAccountState(name, "closed", RECEIPT), (it) => it.asked.state, "closed"],
    ["ledger.payee", () => south.payee(name, RECEIPT), (it) => it.value.owner, owner],
    ["ledger.account", () => north.account(ours, RECEIPT), (it) => it.value.balance, balance],
    ["ledger.accounts", () => north.accounts({ prefix: ours }, RECEIPT), (it) => it.value.accounts[0].balance, balance],
    ["ledger.history", () => north.history(ours, {}, RECEIPT), (it) => it.value.entries[0].balance, balance],
    ["ledger.statement", () => north.statement(ours, {}, RECEIPT), (it) => it.value.entries.at(-1).balance, balance],
    ["ledger.events", () => north.events({}, RECEIPT), (it) => it.value.at(-1).kind, "closed"],
    ["ledger.asset", () => north.asset(setting.asset, RECEIPT), (it) => it.value.cap, 2n ** 100n + 1n],
  ]) {
    const { operations, payments } = verifyReceipt(await call(), cluster);
    assert.deepEqual([operations[0].kind, operations[0].outcome, payments], [kind, "done", []]);
    assert.deepEqual(pick(operations[0]), expected, kind);
  }
});

test("what is not a receipt or a cluster file is named as such", async () => {
  const refuses = (check, type, cause) => assert.throws(check, (it) => it instanceof type && cause.test(it.message));
  const { receipt, ...bare } = await north.account(ours, RECEIPT);
  refuses(() => verifyReceipt(bare, cluster), ReceiptError, /Ask the gateway for a receipt/);
  refuses(() => verifyReceipt(undefined, cluster), ReceiptError, /not a JSON object/);
  refuses(() => verifyReceipt({ ...receipt, ran_at: 2 ** 53 }, cluster), ReceiptError, /may have been rounded/);
  refuses(() => verifyReceipt(receipt, setting.cluster), ClusterError, /not TOML/);
  refuses(() => verifyReceipt(receipt), ClusterError, /contents of cluster.toml/);
});
