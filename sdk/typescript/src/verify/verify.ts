// Ties a request and its results to a header, and that header to the voters' signatures.

import { list, raw, sized, u8, u64 } from "./borsh.js";
import { liars } from "./charter.js";
import { Cluster } from "./cluster.js";
import { digest, hasSigned, merkleRoot } from "./crypto.js";
import type { Epochs } from "./epochs.js";
import { ensure, within } from "./errors.js";
import { encodeHeader, type Header } from "./header.js";
import { decodeOperation, type Operation, type Payment } from "./operation.js";
import { encodeResult, type ReceiptFile, type Result, readReceipt } from "./receipt.js";

/** What a sound receipt proves. That may be a refusal, a hold, or a payment to someone else. */
export interface Proof {
  /** The id of the cluster whose voters signed it. */
  cluster: string;
  request: string;
  /** The key that signed the request. */
  client: string;
  /** The block in which it ran. */
  height: bigint;
  /** That of the block which answered it, in milliseconds since the Unix epoch. For a retry that is a later block. */
  time: bigint;
  operations: Operation[];
  /** The `payment` of each operation whose outcome is `paid`. */
  payments: Payment[];
  /** The header that bears the signatures. */
  signedHeight: bigint;
  /** The epoch whose voters signed it. */
  epoch: bigint;
  signers: { replica: number; key: string; name: string | undefined }[];
  /** It holds if at most this many voters lie in the weakest epoch that it rests on. Under Paxos that is 0. */
  toleratedLiars: number;
  /** Only with `trustRetiredKeys`: whoever holds its signers' retired keys now could have made it. */
  restsOnRetiredKeys: boolean;
}

export interface VerifyOptions {
  /** Take a receipt that rests on keys which the cluster file has retired. You must have kept it safe since then. */
  trustRetiredKeys?: boolean;
}

/**
 * Checks a receipt offline, and returns what it proves, or throws a `ReceiptError`.
 *
 * @param receipt JSON or a parsed object. Of a gateway's whole answer or error, only `receipt` is read.
 * @param cluster The contents of `cluster.toml`, or a `Cluster` that was made from them.
 */
export function verifyReceipt(
  receipt: string | Uint8Array | object,
  cluster: string | Uint8Array | Cluster,
  options: VerifyOptions = {},
): Proof {
  const trusted = cluster instanceof Cluster ? cluster : new Cluster(cluster);
  const { epochs } = trusted;
  const file = readReceipt(receipt);
  const ledThrough = within(provenance(file, epochs), () => {
    checkRequest(file);
    const signed = signedHeader(file);
    const extended = epochs.extendedTo(file.epoch, file.changes);
    within("in its signatures, ", () => extended.checkSigned(file.epoch, signed, file.signatures));
    return extended;
  });

  const { voters } = ledThrough.charterOf(file.epoch);
  const signers = [...voters].filter(([replica]) => file.signatures.has(replica)).sort(([a], [b]) => a - b);
  // A voter signs only headers that it has run, in any epoch. So signers who still vote count as they would today.
  const { pinned } = epochs;
  const stillVoting = signers.filter(([replica, key]) => pinned.charter.voters.get(replica) === key);
  const restsOnRetiredKeys = file.epoch < pinned.number && stillVoting.length <= liars(pinned.charter);
  ensure(
    !restsOnRetiredKeys || options.trustRetiredKeys === true,
    `it is sound under the keys of epoch ${file.epoch}, but the cluster file trusts no keys from before epoch ` +
      `${pinned.number}, and too few of its signers still vote. To have today's keys sign it: quorate verify FILE --renew`,
  );
  const since = ledThrough.all.filter(({ number }) => number > pinned.number && number <= file.epoch);
  const relied = restsOnRetiredKeys ? [ledThrough.charterOf(file.epoch)] : [pinned, ...since].map((it) => it.charter);

  const operations = file.request.operations.map((each, at) => decodeOperation(each, file.results[at] as Result));
  return {
    cluster: epochs.cluster,
    request: file.request.id,
    client: file.request.client,
    height: file.ranAt,
    time: file.header.time,
    operations,
    payments: operations.flatMap((each) => (each.outcome === "paid" ? [each.payment] : [])),
    signedHeight: (file.anchor ?? file).header.height,
    epoch: file.epoch,
    signers: signers.map(([replica, key]) => ({ replica, key, name: trusted.nameOf(key) })),
    toleratedLiars: Math.min(...relied.map(liars)),
    restsOnRetiredKeys,
  };
}

/** A recovered cluster vouches for the blocks that it took over. Returns what to put before any later error. */
function provenance({ cluster, header }: ReceiptFile, epochs: Epochs): string {
  const { origin } = epochs.genesis;
  if (cluster === epochs.cluster) return "";
  const isInherited = origin !== undefined && header.height <= origin.height;
  ensure(
    isInherited || cluster !== origin?.cluster,
    "it is from the cluster that this one was recovered from, after the backup, so this one lacks that write",
  );
  const other = `it is from another cluster, ${cluster.slice(0, 16)}`;
  ensure(isInherited, `${other}, and not from ${epochs.cluster.slice(0, 16)}`);
  return `${other}. If this one was recovered from that, \`quorate verify FILE --renew\` has it signed again. As it is, `;
}

function checkRequest({ cluster, request, ranAt, results, index, path, header }: ReceiptFile): void {
  const { client, nonce, idempotent, expiry, joined } = request;
  const signed = digest("request", [raw(cluster), raw(client), raw(nonce), u8(idempotent), u64(expiry), sized(joined)]);
  ensure(request.id === expiry.toString(16).padStart(16, "0") + signed, "its request is not the one that its id names");
  const leaf = digest("leaf", sized([u64(expiry), raw(signed), u8(0), u64(ranAt), list(results, encodeResult)]));
  const isIncluded = merkleRoot(leaf, BigInt(index), BigInt(header.requests), path) === header.results;
  ensure(
    isIncluded && results.length === request.operations.length,
    "its request and results are not the ones that its header names",
  );
  ensure(hasSigned(client, signed, request.signature), "in its request, the client's signature does not verify");
}

function signedHeader({ header, anchor }: ReceiptFile): Header {
  if (!anchor) return header;
  const own = digest("block", encodeHeader(header));
  const isItself = anchor.path.length === 0 && own === digest("block", encodeHeader(anchor.header));
  const root = merkleRoot(digest("leaf", raw(own)), header.height, anchor.header.height, anchor.path);
  ensure(
    isItself || root === anchor.header.history,
    "in its anchor, the header is neither the signed one nor in its history",
  );
  return anchor.header;
}
