// One method for each of the gateway's routes.

import { badRequest, checkOptions, GatewayError, isProblem } from "./error.js";
import { follow } from "./stream.js";
import { type Call, type ClientOptions, Transport } from "./transport.js";
import type * as T from "./types.js";
import { fitsPath, fromJson, path, toHex, toJson } from "./values.js";

type Answer<Result> = Promise<T.Answer<Result>>;
type Batch<Result> = Promise<T.BatchResult<Result>[]>;
/** A whole day in UTC, such as `2026-12-31`, or an instant. */
type When = string | Date | undefined;
type Target = string | Pick<Call, "path" | "query">;

/** A client of `quorate gateway`. It believes that gateway, so check another party's word with `verifyReceipt`. */
export class Client {
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
  }

  /** A key that does not exist is the error `unknown_key`. */
  async get(key: T.Bytes, options?: T.ReadOptions): Answer<{ value: T.Bytes }> {
    return this.#read(ofKey(key), options);
  }

  async put(key: T.Bytes, value: T.Bytes, options?: T.WriteOptions): Answer<T.Nothing> {
    return this.#write("PUT", ofKey(key), { value }, options);
  }

  async delete(key: T.Bytes, options?: T.WriteOptions): Answer<{ deleted: boolean }> {
    return this.#write("DELETE", ofKey(key), undefined, options);
  }

  /** Adds to a 64-bit integer, which starts at 0. */
  async add(key: T.Bytes, amount: bigint, options?: T.WriteOptions): Answer<{ value: bigint }> {
    return this.#transport.json(writing("POST", ofKey(key, "/add"), { amount }, options), (json) => {
      const answer = toAnswer(json) as T.Answer<{ value: string }>;
      return { ...answer, result: { value: BigInt(answer.result.value) } };
    });
  }

  /** If `expect` is null, the key must not exist. */
  async compareAndSet(
    key: T.Bytes,
    expect: T.Bytes | null,
    value: T.Bytes,
    options?: T.WriteOptions,
  ): Answer<{ swapped: boolean }> {
    return this.#write("POST", ofKey(key, "/cas"), { expect, value }, options);
  }

  async scan(range: T.Page<T.Bytes> & { prefix?: T.Bytes } = {}, options?: T.ReadOptions): Answer<T.KvPage> {
    const { prefix, from, ...rest } = range;
    const query = { ...rest, prefix_hex: toHex(prefix ?? ""), from_hex: toHex(from ?? "") };
    return this.#read({ path: "/v1/kv", query }, options);
  }

  async append(record: T.Bytes, options?: T.WriteOptions): Answer<{ number?: number }> {
    return this.#write("POST", "/v1/log", { record }, options);
  }

  /** One of this party's records. */
  async record(number: number, options?: T.Options): Promise<T.NumberedRecord> {
    return this.#look(path`/v1/log/${number}`, options);
  }

  async openAccount(account: T.NewAccount, options?: T.WriteOptions): Answer<T.Nothing> {
    return this.#write("POST", "/v1/accounts", account, options);
  }

  /** With `at` or `height`, the balances are those of that moment. */
  async accounts(
    page: T.Page<string> & { prefix?: string; at?: When; height?: number } = {},
    options?: T.ReadOptions,
  ): Answer<T.AccountPage> {
    return this.#read({ path: "/v1/accounts", query: page }, options);
  }

  async account(name: string, options?: T.ReadOptions): Answer<T.Account> {
    return this.#read(path`/v1/accounts/${name}`, options);
  }

  /** What anybody may know of an account. */
  async payee(name: string, options?: T.ReadOptions): Answer<T.Payee> {
    return this.#read(path`/v1/accounts/${name}/payee`, options);
  }

  /** Newest first. */
  async history(name: string, page: T.Page<string> = {}, options?: T.ReadOptions): Answer<T.History> {
    return this.#read({ path: path`/v1/accounts/${name}/history`, query: page }, options);
  }

  /** Oldest first. */
  async statement(
    name: string,
    page: T.Page<string> & { since?: When; until?: When } = {},
    options?: T.ReadOptions,
  ): Answer<T.Statement> {
    return this.#read({ path: path`/v1/accounts/${name}/statement`, query: page }, options);
  }

  async setAccountState(name: string, state: T.AccountState, options?: T.WriteOptions): Answer<T.Nothing> {
    return this.#write("PUT", path`/v1/accounts/${name}/state`, { state }, options);
  }

  async asset(name: string, options?: T.ReadOptions): Answer<T.Asset> {
    return this.#read(path`/v1/assets/${name}`, options);
  }

  async events(page: T.Page<number> = {}, options?: T.ReadOptions): Answer<{ events: T.LedgerEvent[]; next: number }> {
    return this.#read({ path: "/v1/events", query: page }, options);
  }

  /** Moves money, holds it, or makes an offer. */
  async transfer(transfer: T.NewTransfer, options?: T.WriteOptions): Answer<T.Standing> {
    return this.#write("POST", "/v1/transfers", transfer, options);
  }

  /** One of this party's own transfers. */
  async findTransfer(id: string, options?: T.ReadOptions): Answer<T.Found> {
    return this.#read(path`/v1/transfers/${id}`, options);
  }

  async postHold(id: string, options?: T.WriteOptions): Answer<T.Standing> {
    return this.#write("POST", path`/v1/transfers/${id}/post`, undefined, options);
  }

  async voidHold(id: string, options?: T.WriteOptions): Answer<T.Standing> {
    return this.#write("POST", path`/v1/transfers/${id}/void`, undefined, options);
  }

  /** Any transfer that this party has a part in. */
  async transferByRef(ref: string, options?: T.ReadOptions): Answer<T.Details> {
    return this.#read(path`/v1/refs/${ref}`, options);
  }

  async acceptOffer(ref: string, options?: T.WriteOptions): Answer<T.Standing> {
    return this.#write("POST", path`/v1/refs/${ref}/accept`, undefined, options);
  }

  /** Pays a hold that this party settles. With an amount, it releases the rest. */
  async postByRef(ref: string, part: { amount?: bigint } = {}, options?: T.WriteOptions): Answer<T.Standing> {
    return this.#write("POST", path`/v1/refs/${ref}/post`, part, options);
  }

  /** Releases a hold that this party settles, or calls off an offer. */
  async voidByRef(ref: string, options?: T.WriteOptions): Answer<T.Standing> {
    return this.#write("POST", path`/v1/refs/${ref}/void`, undefined, options);
  }

  /** Pays back some or all of what a transfer paid this party. */
  async reverse(ref: string, reversal: T.NewReversal, options?: T.WriteOptions): Answer<T.Standing> {
    return this.#write("POST", path`/v1/refs/${ref}/reverse`, reversal, options);
  }

  /** Sends an operation to a module, by its name, or to an application of your own, by its id. */
  async call(application: string | number, operation: T.Bytes, options?: T.WriteOptions): Answer<{ value: T.Bytes }> {
    return this.#write("POST", path`/v1/applications/${application}`, { operation }, options);
  }

  /** The same, for one that changes nothing. It needs no block, and is refused if it writes. */
  async read(application: string | number, operation: T.Bytes, options?: T.ReadOptions): Answer<{ value: T.Bytes }> {
    const call = reading(path`/v1/applications/${application}`, options);
    return this.#transport.json({ ...call, method: "POST", body: toJson({ operation, read: true }) }, toAnswer);
  }

  /** A page of what a module or an application has told this party. There are more until it gives none. */
  async moduleEvents(module: string | number, from = 1, options?: T.ReadOptions): Answer<{ events: T.ModuleEvent[] }> {
    return this.#read({ path: path`/v1/applications/${module}/events`, query: { from } }, options);
  }

  async modules(options?: T.ReadOptions): Answer<{ modules: T.Module[] }> {
    return this.#read("/v1/modules", options);
  }

  async batchTransfers(transfers: readonly T.NewTransfer[], options?: T.BatchOptions): Batch<T.Standing> {
    return this.#batch("/v1/batch/transfers", transfers, options);
  }

  async batchAccounts(accounts: readonly T.NewAccount[], options?: T.BatchOptions): Batch<T.Nothing> {
    return this.#batch("/v1/batch/accounts", accounts, options);
  }

  async batchPuts(entries: readonly T.KvEntry[], options?: T.BatchOptions): Batch<T.Nothing> {
    return this.#batch("/v1/batch/kv", entries, options);
  }

  async batchAppends(records: readonly T.Bytes[], options?: T.BatchOptions): Batch<{ number?: number }> {
    const items = listed(records).map((record) => ({ record }));
    return this.#batch("/v1/batch/log", items, options);
  }

  /** What became of a request. */
  async request(id: string, options?: T.Options): Promise<T.Fate> {
    return this.#look(path`/v1/requests/${id}`, options);
  }

  /** The receipt of a request whose block is still kept. */
  async receipt(id: string, anchor: { from_header?: number } = {}, options?: T.Options): Promise<T.Receipt> {
    const target = { path: path`/v1/requests/${id}/receipt`, query: anchor };
    return this.#transport.json(reading(target, options), (receipt) => receipt);
  }

  /** Has the gateway check a receipt. `verifyReceipt` does that without trusting it. */
  async verify(receipt: string | object, options?: T.Options): Promise<T.Verdict> {
    const body = typeof receipt === "string" ? receipt : toJson(receipt);
    return this.#transport.json({ ...reading("/v1/verify", options), method: "POST", body });
  }

  async block(height: number, options?: T.Options): Promise<T.Block> {
    return this.#look(path`/v1/blocks/${height}`, options);
  }

  async status(options?: T.Options): Promise<T.Status> {
    return this.#look("/v1/status", options);
  }

  /** The proofs of double signing that replicas hold. */
  async evidence(options?: T.Options): Promise<{ evidence: T.Charge[] }> {
    return this.#look("/v1/evidence", options);
  }

  /** Each block, with no gap or repeat, until the loop ends or the signal aborts. */
  streamBlocks(options: T.StreamOptions = {}): AsyncGenerator<T.Block, void> {
    return follow(this.#transport, "/v1/blocks", options);
  }

  /** Each of this party's ledger events, likewise. */
  streamEvents(options: T.StreamOptions = {}): AsyncGenerator<T.LedgerEvent, void> {
    return follow(this.#transport, "/v1/events/stream", options);
  }

  #read<Result>(target: Target, options?: T.ReadOptions): Answer<Result> {
    return this.#transport.json(reading(target, options), toAnswer);
  }

  /** For a route that runs no operation. */
  #look<Result>(target: Target, options?: T.Options): Promise<Result> {
    return this.#transport.json(reading(target, options));
  }

  #write<Result>(method: Call["method"], target: Target, body: unknown, options?: T.WriteOptions): Answer<Result> {
    return this.#transport.json(writing(method, target, body, options), toAnswer);
  }

  #batch<Result>(target: string, items: readonly unknown[], options?: T.BatchOptions): Batch<Result> {
    return this.#transport.json(writing("POST", target, listed(items), options), (json) => {
      const { results } = fromJson(json) as { results: { status: number }[] };
      if (results.length !== items.length) throw new Error("it lacks a result for each item");
      return results.map(({ status, ...item }) =>
        isProblem(item) ? { ok: false, error: new GatewayError(item, status) } : { ok: true, ...item },
      );
    });
  }
}

function listed<Item>(items: readonly Item[]): readonly Item[] {
  if (!Array.isArray(items)) throw badRequest("a batch is an array");
  return items;
}

/** Or any JSON from a proxy would pass for a write that ran. */
function toAnswer(json: unknown): T.Answer<unknown> {
  const answer = fromJson(json) as T.Answer<unknown>;
  if (typeof answer.request !== "string" || !answer.result) throw new Error("it lacks a request or a result");
  return answer;
}

function ofKey(key: T.Bytes, action = ""): Target {
  if (typeof key === "string" && fitsPath(key)) return path`/v1/kv/${key}` + action;
  return { path: `/v1/kv/${toHex(key)}${action}`, query: { key_encoding: "hex" } };
}

function reading(target: Target, options: T.ReadOptions = {}): Call {
  checkOptions(options, ["receipt", "signal"]);
  const { receipt, signal } = options;
  const { path, query = {} } = typeof target === "string" ? { path: target } : target;
  return { method: "GET", path, query: { ...query, ...(receipt && { receipt }) }, signal, writes: false };
}

function writing(method: Call["method"], target: Target, body: unknown, options: T.WriteOptions = {}): Call {
  checkOptions(options, ["idempotencyKey", "receipt", "signal"]);
  const { idempotencyKey: key, ...rest } = options;
  // `fetch` would trim spaces, and so make two keys one.
  if (key !== undefined && (typeof key !== "string" || !/^[ -~]{1,256}$/.test(key) || key.trim() !== key)) {
    throw badRequest("an idempotencyKey is 1 to 256 ASCII characters, with no space at either end");
  }
  const headers = key === undefined ? {} : { "Idempotency-Key": key };
  return { ...reading(target, rest), method, headers, body: body === undefined ? body : toJson(body), writes: true };
}
