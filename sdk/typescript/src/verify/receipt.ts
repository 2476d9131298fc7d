// A receipt's JSON, which docs/engineer/receipts.md specifies. Nothing here is verified yet.

import { type Encoded, raw, sized, sizeOf, string, u8, u16 } from "./borsh.js";
import { readChange } from "./change.js";
import { ensure } from "./errors.js";
import { checkStamp, Field } from "./field.js";
import { readDigest, readHeader, readSignatures } from "./header.js";
import { parseJson } from "./json.js";
import { content, printable } from "./text.js";

const MAX_OPERATION_BYTES = 1024 * 1024;
const MAX_REQUEST_BYTES = MAX_OPERATION_BYTES + 64 * 1024;
const MAX_OPERATIONS = 4096;

export type Result =
  | { status: "done" }
  | { status: "value"; bytes: Uint8Array }
  | { status: "refused"; code: string; reason: string }
  | { status: "not_run" }
  | { status: "forgotten"; digest: string };

export type ReceiptFile = ReturnType<typeof readReceipt>;

export function readReceipt(input: unknown) {
  const isText = typeof input === "string" || input instanceof Uint8Array;
  const plain = input instanceof Error ? { ...input } : input;
  const whole = isText ? new Field(parseJson(content(input)), "json") : new Field(plain, "object");
  ensure(whole.isObject, "it is malformed: it is not a JSON object");
  // The rest of an answer is never read, so it may repeat a name. The last one counts, as for `JSON.parse`.
  const fields = new Map(whole.entries().map(([name, value]) => [name.string(), value]));
  const document = fields.has("kind") ? whole : fields.get("receipt");
  ensure(document?.isObject, "it is neither a receipt, nor an answer that holds one. Ask the gateway for a receipt");
  checkStamp(document, "receipt");
  const outcome = ["request", "ran_at", "results", "index", "path", "header"] as const;
  const it = document.record(["kind", "format", "cluster", ...outcome, "anchor", "epoch", "signatures", "changes"]);
  return {
    cluster: readDigest(it.cluster),
    request: readRequest(it.request),
    ranAt: it.ran_at.u64(),
    results: it.results.list(readResult),
    index: it.index.u32(),
    path: it.path.list(readDigest),
    header: readHeader(it.header),
    anchor: it.anchor.optional((field) => {
      const { header, path } = field.record(["header", "path"]);
      return { header: readHeader(header), path: path.list(readDigest) };
    }),
    epoch: it.epoch.u64(),
    signatures: readSignatures(it.signatures),
    changes: it.changes.list(readChange),
  };
}

function readRequest(field: Field) {
  const it = field.record(["id", "client", "nonce", "idempotent", "expiry", "operations", "signature"]);
  const operations = it.operations.list((each) => {
    const { application, hex } = each.record(["application", "hex"]);
    const bytes = raw(hex.hex());
    if (bytes.length > MAX_OPERATION_BYTES) each.fail(`exceeds the limit of ${MAX_OPERATION_BYTES} bytes`);
    return { application: application.u16(), bytes };
  });
  const joined = operations.map(({ application, bytes }) => [u16(application), sized(bytes)]);
  if (operations.length > MAX_OPERATIONS || sizeOf(joined) > MAX_REQUEST_BYTES) {
    field.fail(`exceeds the limit of ${MAX_OPERATIONS} operations and ${MAX_REQUEST_BYTES} bytes`);
  }
  return {
    id: it.id.hex(40),
    client: readDigest(it.client),
    nonce: it.nonce.hex(16),
    idempotent: it.idempotent.bool(),
    expiry: it.expiry.u64(),
    operations,
    joined,
    signature: it.signature.hex(64),
  };
}

function readResult(field: Field): Result {
  const status = field.tag("status");
  switch (status) {
    case "done":
    case "not_run":
      field.record(["status"]);
      return { status };
    case "value":
      return { status, bytes: raw(field.record(["status", "hex"]).hex.hex()) };
    case "refused": {
      const { code, reason } = field.record(["status", "code", "reason"]);
      return { status, code: code.string(), reason: reason.string() };
    }
    case "forgotten":
      return { status, digest: readDigest(field.record(["status", "digest"]).digest) };
    default:
      return field.fail(`has the unknown status "${printable(status)}"`);
  }
}

export function encodeResult(result: Result): Encoded {
  switch (result.status) {
    case "done":
      return u8(0);
    case "value":
      return [u8(1), sized(result.bytes)];
    case "refused":
      return [u8(2), string(result.code), string(result.reason)];
    case "not_run":
      return u8(3);
    case "forgotten":
      return [u8(4), raw(result.digest)];
  }
}
