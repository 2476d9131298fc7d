// Digests, Merkle paths and signatures.

import { ed25519 } from "@noble/curves/ed25519.js";
import { blake3 } from "@noble/hashes/blake3.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { type Encoded, raw, u8 } from "./borsh.js";

const DOMAINS = {
  leaf: 0,
  node: 1,
  genesis: 3,
  request: 4,
  block: 9,
  transfer: 12,
  charter: 14,
  proposal: 15,
  header: 16,
  extension: 20,
};
const MAX_CACHED_KEYS = 4096;
const soundKeys = new Set<string>();

export function digest(domain: keyof typeof DOMAINS, value: Encoded): string {
  const hasher = blake3.create({ key: utf8ToBytes("quorate digests, format 1       ") });
  const feed = (part: Encoded): unknown => (part instanceof Uint8Array ? hasher.update(part) : part.forEach(feed));
  feed([u8(DOMAINS[domain]), value]);
  return bytesToHex(hasher.digest());
}

/** The root that the path leads to, if it has the right length for leaf `index` of `count`. */
export function merkleRoot(leaf: string, index: bigint, count: bigint, path: readonly string[]): string | undefined {
  if (index >= count) return undefined;
  let [root, used] = [leaf, 0];
  for (let [at, width] = [index, count]; width > 1n; [at, width] = [at / 2n, (width + 1n) / 2n]) {
    if (at % 2n === 0n && at + 1n === width) continue;
    const sibling = path[used++];
    if (sibling === undefined) return undefined;
    root = digest("node", (at % 2n === 1n ? [sibling, root] : [root, sibling]).map(raw));
  }
  return used === path.length ? root : undefined;
}

/** Whether it is canonical and of prime order. That costs as much as a signature, so it is remembered. */
export function isSoundKey(key: string): boolean {
  if (soundKeys.has(key)) return true;
  if (!ed25519.utils.isValidPublicKey(raw(key), false)) return false;
  const point = ed25519.Point.fromHex(key);
  if (point.is0() || !point.isTorsionFree()) return false;
  if (soundKeys.size >= MAX_CACHED_KEYS) soundKeys.clear();
  soundKeys.add(key);
  return true;
}

export function hasSigned(key: string, message: string, signature: string): boolean {
  return isSoundKey(key) && ed25519.verify(raw(signature), raw(message), raw(key), { zip215: true });
}
