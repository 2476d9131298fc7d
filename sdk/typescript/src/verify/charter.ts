// What admins can change: the mode, the members, the admins, the versions and some rules.

import { type Encoded, list, map, option, raw, string, u8, u16, u32, u64 } from "./borsh.js";
import { digest, isSoundKey } from "./crypto.js";
import { ensure } from "./errors.js";
import { checkChangedRules, encodeRules, type Rules } from "./rules.js";

export const MODES = ["pbft", "paxos"] as const;
export type Mode = (typeof MODES)[number];

/** Keys, by replica. */
export type Members = ReadonlyMap<number, string>;

/** What a genesis and a charter both have. */
export interface Membership {
  mode: Mode;
  voters: Members;
  learners: Members;
  admins: readonly string[];
  threshold: number;
  /** By application. */
  versions: ReadonlyMap<number, number>;
}

export interface Extension {
  rules: Rules | undefined;
  names: ReadonlyMap<string, string>;
  /** Each learner, and the member that it replaces. */
  replaces: ReadonlyMap<number, number>;
}

export interface Charter extends Membership {
  number: bigint;
  /** For peers, and for clients. */
  addresses: ReadonlyMap<number, readonly [string, string]>;
  extra: string | undefined;
  /** What `extra` is the digest of, unless the charter is abridged. */
  extension: Extension | undefined;
}

export const encodeMode = (mode: Mode): Encoded => u8(MODES.indexOf(mode));
export const encodeKeys = (keys: readonly string[]): Encoded => list([...keys].sort(), raw);
export const encodeMembers = (it: Membership): Encoded => [map(it.voters, u16, raw), map(it.learners, u16, raw)];
export const encodeAdmins = (it: Membership): Encoded => [
  encodeKeys(it.admins),
  u16(it.threshold),
  map(it.versions, u16, u32),
];

export function charterDigest(it: Charter): string {
  const addresses = map(it.addresses, u16, (both) => both.map(string));
  const members = [encodeMode(it.mode), encodeMembers(it), addresses];
  return digest("charter", [u64(it.number), members, encodeAdmins(it), option(it.extra, raw)]);
}

export function extensionDigest({ rules, names, replaces }: Extension): string {
  return digest("extension", [
    u8(2),
    u8(0),
    option(rules, encodeRules),
    map(names, raw, string),
    map(replaces, u16, u16),
  ]);
}

/** As in Rust, an abridged charter is not the same as the whole one. */
export function isSameCharter(a: Charter, b: Charter): boolean {
  return !a.extension === !b.extension && charterDigest(a) === charterDigest(b);
}

/** Of Quorate's own rules. */
export function ownVersion({ versions }: Membership): number {
  return versions.get(0) ?? 0;
}

/** How many of its voters may lie. */
export function liars({ mode, voters }: Membership): number {
  return mode === "pbft" ? Math.floor((voters.size - 1) / 3) : 0;
}

export function repeated<T>(items: Iterable<T>): T | undefined {
  const seen = new Set<T>();
  return [...items].find((item) => seen.size === seen.add(item).size);
}

export function checkCharter(it: Charter, genesis: Membership & { rules: Rules }): void {
  const hasVersions = it.versions.has(0) && it.versions.size <= 65 && ![...it.versions.values()].includes(0);
  ensure(hasVersions, "the versions must give application 0, and at most 64 others, each from version 1 up");
  ensure(ownVersion(it) >= 2 || it.number <= 4096n, "a cluster of version 1 can be changed at most 4096 times");
  ensure(it.voters.size >= 1 && it.voters.size <= 64, "a cluster has from 1 to 64 voting replicas");
  ensure(it.learners.size <= 32, "a cluster has at most 32 learners");
  ensure(it.admins.length <= 32, "a cluster has at most 32 admins");
  // A cluster may be founded with no admin, and then never changes.
  const most = Math.max(it.admins.length, it.number === 0n ? 1 : 0);
  ensure(it.threshold >= 1 && it.threshold <= most, "the threshold is from 1 to the number of admins");

  const ids = [...it.voters.keys(), ...it.learners.keys()];
  const keys = [...it.voters.values(), ...it.learners.values(), ...it.admins];
  ensure(repeated(ids) === undefined, "two replicas have the same id");
  ensure(!repeated(keys), "a key is twice among the replicas and the admins");
  ensure(keys.every(isSoundKey), "a replica's or an admin's key is not a sound ed25519 key");
  const isPlaced = (id: number) => genesis.voters.has(id) || genesis.learners.has(id) || it.addresses.has(id);
  ensure(ids.every(isPlaced), "a new replica has no address");
  ensure(!repeated([...it.addresses.values()].flat()), "an address is given twice");

  if (!it.extension) return;
  const { rules, names, replaces } = it.extension;
  ensure(ownVersion(it) >= 2, "names, replacements and changes of the rules need version 2");
  const namesOwnKeys = [...names.keys()].every((key) => keys.includes(key));
  ensure(namesOwnKeys, "a key is given a name, and is neither a member's nor an admin's");
  const areMembers = [...replaces].every(([learner, old]) => it.learners.has(learner) && ids.includes(old));
  ensure(areMembers && repeated([...replaces].flat()) === undefined, "a replacement is unsound");
  if (rules) checkChangedRules(rules, genesis.rules);
}
