// The gateway's bodies and answers, under the names in its /openapi.json. Times are milliseconds since the Unix epoch.

import type { Leg } from "../verify/ledger.js";
import type { GatewayError } from "./error.js";

/** In an answer it is a string if it is UTF-8. */
export type Bytes = string | Uint8Array;
export type Metadata = Record<string, string>;
export type AccountState = "open" | "frozen" | "closed";
export type Nothing = Record<string, never>;

/** As the gateway sent it, and not yet checked. Save it with `JSON.stringify`, and read it with `verifyReceipt`. */
export interface Receipt {
  readonly kind: "receipt";
}

export interface Options {
  signal?: AbortSignal | undefined;
}

export interface ReadOptions extends Options {
  /** Add a receipt to the answer, or to the refusal. */
  receipt?: boolean | undefined;
}

export interface BatchOptions extends Options {
  /** Of the writes with this key, only the first runs, and the rest get its result. */
  idempotencyKey?: string | undefined;
}

export interface WriteOptions extends ReadOptions, BatchOptions {}

export interface StreamOptions extends Options {
  /** The first height or number. It defaults to 1. */
  from?: number | undefined;
  /** Hears of each failure after which the stream will connect again. */
  onRetry?: ((error: GatewayError) => void) | undefined;
}

export interface Answer<T> {
  /** The block in which it ran, or after which it was read. */
  height: number;
  request: string;
  result: T;
  /** If one was asked for. */
  receipt?: Receipt;
}

/** One item of a batch. */
export type BatchResult<T> = ({ ok: true } & Omit<Answer<T>, "receipt">) | { ok: false; error: GatewayError };

export interface Page<From> {
  /** The previous page's `next`. */
  from?: From | null | undefined;
  limit?: number | undefined;
}

export interface KvEntry {
  key: Bytes;
  value: Bytes;
}

export interface KvPage {
  entries: KvEntry[];
  next: Bytes | null;
}

export interface NumberedRecord {
  number: number;
  height: number;
  request: string;
  record: Bytes;
}

export interface NewAccount {
  name: string;
  asset: string;
  /** A public key. It defaults to the gateway's. */
  owner?: string | undefined;
  overdraft?: boolean | undefined;
  metadata?: Metadata | undefined;
}

export interface Account {
  asset: string;
  owner: string;
  overdraft: boolean;
  /** With what is held. */
  balance: bigint;
  held: bigint;
}

export interface Payee {
  asset: string;
  owner: string;
  state: AccountState;
  scale: number | null;
}

export interface ListedAccount extends Omit<Account, "held"> {
  name: string;
  state: AccountState;
  metadata: Metadata;
}

export interface AccountPage {
  accounts: ListedAccount[];
  next: string | null;
  of_all_parties: boolean;
}

/** The first three are null unless it is registered. Only its issuer and auditors see `issued`. */
export interface Asset {
  scale: number | null;
  issuer: string | null;
  cap: bigint | null;
  issued: bigint | null;
  /** The module that must approve each of its transfers. */
  rule: string | null;
}

export interface Module {
  name: string;
  /** The SHA-256 of its file, or null while it is disabled. */
  digest: string | null;
  since: number;
  /** It owns the module's accounts. */
  party: string;
  application: number;
}

export interface ModuleEvent {
  number: number;
  height: number;
  time: string;
  data: Bytes;
}

export interface NewTransfer {
  /** Your own. Repeating it moves nothing, and says where the transfer stands. */
  id: string;
  legs: readonly Leg[];
  memo?: string | undefined;
  /** Only reserve the amounts, for this long. */
  hold_ms?: number | undefined;
  /** With `hold_ms`: the account whose owner alone may post or void it. */
  settler?: string | undefined;
  /** The legs may be other parties'. They move once each owner has accepted, within this time. */
  offer_ms?: number | undefined;
  metadata?: Metadata | undefined;
}

export interface NewReversal {
  id: string;
  /** It defaults to all that is left. */
  amount?: bigint | undefined;
  /** Counted from 1. It defaults to each that paid this party. */
  leg?: number | undefined;
  memo?: string | undefined;
}

export interface Transfer {
  id: string;
  legs: Leg[];
  memo: string;
  hold_ms?: number;
  settler?: string;
  offer_ms?: number;
  /** The ref of what it pays back. */
  reverses?: string;
  metadata?: Metadata;
}

export interface Standing {
  /** It is null in a block or a verdict, and if the cluster stopped answering just then. */
  ref: string | null;
  /** Money has moved only if this is `posted`. */
  status: "posted" | "held" | "offered" | "voided" | "expired";
  height: number;
  time: number;
  /** Only for a hold that was posted in part. */
  posted_amount?: bigint;
}

export interface Found extends Standing {
  transfer: Transfer;
}

export interface Details extends Found {
  sender: string;
  /** The asset of each leg. */
  assets: string[];
  /** What has been paid back of each leg. */
  reversed: bigint[];
  expiry: number | null;
  awaiting: string[];
}

export interface Entry {
  ref: string;
  sender: string;
  transfer: Transfer;
  height: number;
  time: number;
  /** Afterwards. */
  balance: bigint;
}

export interface History {
  entries: Entry[];
  next: string | null;
}

export interface Statement extends History {
  asset: string;
  opening: bigint;
}

export type LedgerEvent = { number: number; height: number; time: number } & (
  | {
      kind: "opened" | "carried_over" | "frozen" | "unfrozen" | "closed";
      account: string;
      ref: null;
      sender: null;
      transfer: null;
      by: null;
    }
  | {
      kind: Standing["status"] | "accepted";
      account: null;
      ref: string;
      sender: string;
      transfer: Transfer;
      /** The party that accepted. */
      by: string | null;
    }
);

export type Outcome =
  | { status: "done" | "not_run" }
  | { status: "value"; hex: string }
  | { status: "refused"; code: string; reason: string }
  | { status: "forgotten"; digest: string };

export type Fate =
  | { fate: "ran"; height: number; results: Outcome[] }
  | { fate: "may_still_run" | "never_runs" | "too_old" }
  | { fate: "unknown"; expired: boolean };

/** What was asked. Its last field, if that may be null, is what it gave, and is null if it was refused. */
export type Decoded =
  | { type: "put"; key: Bytes; value: Bytes }
  | { type: "get"; key: Bytes; value: Bytes | null }
  | { type: "delete"; key: Bytes; deleted: boolean | null }
  | { type: "add"; key: Bytes; amount: bigint; value: bigint | null }
  | { type: "compare_and_set"; key: Bytes; expect: Bytes | null; value: Bytes; swapped: boolean | null }
  | { type: "append"; record: Bytes }
  | { type: "open_account"; name: string; asset: string; owner: string | null; overdraft: boolean; metadata: Metadata }
  | { type: "set_account_state"; name: string; state: AccountState }
  | { type: "register_asset"; name: string; scale: number; issuer: string; cap: bigint | null }
  | { type: "reserve_prefix"; prefix: string; party: string | null }
  | { type: "set_rule"; asset: string; rule: string | null }
  | { type: "call"; module: string; operation: Bytes; output: Bytes | null }
  | { type: "transfer"; transfer: Transfer; standing: Standing | null }
  | {
      type: "accept" | "post" | "void";
      id: string | null;
      ref: string | null;
      amount: bigint | null;
      standing: Standing | null;
    }
  | { type: "balance"; name: string; account: Account | null }
  | { type: "find_transfer"; id: string; found: Found | null }
  | { type: "show_transfer"; ref: string; details: Details | null };

export interface BlockOperation {
  request: string;
  client: string;
  application: number;
  hex: string;
  /** Only for the log. */
  record?: Bytes;
  /** Null for pages of a list, the cluster's own operations, and other applications'. */
  decoded: Decoded | null;
  result: Outcome;
  /** For people. Its wording may change. */
  words: string;
}

export interface Block {
  height: number;
  time: number;
  digest: string;
  operations: BlockOperation[];
}

/** The gateway's word on a receipt. */
export interface Verdict {
  valid: true;
  /** A refusal's receipt is valid too. Only `paid` is a payment. */
  outcome: "paid" | "not_paid" | "ran" | "refused" | "partly_refused";
  cluster: string;
  request: string;
  client: string;
  height: number;
  time: number;
  operations: BlockOperation[];
  signed_height: number;
  epoch: number;
  signers: { replica: number; key: string; name: string | null }[];
  rests_on: string;
}

/** One replica's own word. */
export interface Report {
  voting: boolean;
  duty: "voter" | "learner" | "rejoining" | "behind" | "retired";
  hindrance: string | null;
  epoch: number;
  cut_off: boolean;
  leader: boolean;
  view: number;
  height: number;
  lag: number;
  stable_checkpoint: number;
  first_block: number;
  gaps: [number, number][];
  head: string;
  dropped: Record<string, number>;
}

export type Replica = {
  id: number;
  name: string | null;
  learner: boolean;
  replaces?: number;
  /** Why it cannot be counted on, for people. */
  fault: string | null;
} & (({ reachable: true } & Report) | { reachable: false; error: string });

export interface Status {
  cluster: string;
  mode: "pbft" | "paxos";
  epoch: number;
  replicas: Replica[];
  health: "healthy" | "degraded" | "critical" | "stuck" | "unknown";
  /** The same, for people. */
  verdict: string;
  spare_faults: number | null;
  stuck: string | null;
  whole_chain: number;
  disk_alarm: boolean;
  rules: number;
}

export interface Charge {
  culprit: number;
  key: string;
  charge: string;
}
