// An epoch change proof, as receipts and cluster files both write it.

import { utf8ToBytes } from "@noble/hashes/utils.js";
import { type Charter, type Extension, extensionDigest, type Members, MODES, repeated } from "./charter.js";
import type { Field } from "./field.js";
import { type Header, readDigest, readHeader, readSignatures, type Signatures } from "./header.js";
import { type Rules, rulesOf } from "./rules.js";
import { trim } from "./text.js";

const ADDRESS = /^(?:\[[\da-fA-F:.%]+\]|[\w.-]+):(\d+)$/;
const NOT_IN_A_NAME =
  /[\p{Cc}"\\\xa0\xad\u061c\u180e\u2000-\u200f\u201c-\u201f\u2028-\u202f\u205f-\u206f\ufeff\ufff0-\uffff]/u;
const FIRST_TAG = 0xe0000;

/** An epoch's last header, its signatures, and the charter that it names. */
export interface Change {
  header: Header;
  signatures: Signatures;
  charter: Charter;
}

export interface Replica {
  id: number;
  key: string;
  learner: boolean;
}

export function readChange(field: Field): Change {
  const charterFields = [
    "number",
    "mode",
    "admins",
    "threshold",
    "extra",
    "versions",
    "extension",
    "replicas",
  ] as const;
  const it = field.record([...charterFields, "header", "signatures"]);
  const addresses = new Map<number, [string, string]>();
  const replicas = it.replicas.list((each) => {
    const { id, key, learner, peers, clients } = each.record(["id", "key", "learner", "peers", "clients"]);
    const [forPeers, forClients] = [peers.optional(readAddress), clients.optional(readAddress)];
    if (forPeers && forClients) addresses.set(id.u16(), [forPeers, forClients]);
    else if (forPeers || forClients) each.fail("has only one address");
    return { id: id.u16(), key: readDigest(key), learner: learner.bool() };
  });
  const charter = {
    number: it.number.u64(),
    mode: it.mode.choice(MODES),
    ...votersAndLearners(replicas, it.replicas),
    addresses,
    admins: readKeys(it.admins, readDigest),
    threshold: it.threshold.u16(),
    versions: readVersions(it.versions),
    extra: it.extra.optional(readDigest),
    extension: it.extension.optional(readExtension),
  };
  const named = charter.extension && extensionDigest(charter.extension);
  if (it.extension.optional(() => named !== charter.extra)) it.extension.fail("is not the one that the change names");
  return { header: readHeader(it.header), signatures: readSignatures(it.signatures), charter };
}

export function votersAndLearners(replicas: Replica[], field: Field): { voters: Members; learners: Members } {
  if (repeated(replicas.map(({ id }) => id)) !== undefined) field.fail("names one replica twice");
  const group = (learner: boolean) =>
    new Map(replicas.filter((each) => each.learner === learner).map(({ id, key }) => [id, key]));
  return { voters: group(false), learners: group(true) };
}

export function readKeys(field: Field, read: (key: Field) => string): string[] {
  const keys = field.list(read);
  return repeated(keys) ? field.fail("names one key twice") : keys;
}

export function readVersions(field: Field): Map<number, number> {
  const list = field.list((each) => {
    const { application, version } = each.record(["application", "version"]);
    return [application.u16(), version.u32()] as const;
  });
  const versions = new Map(list);
  return versions.size === list.length ? versions : field.fail("gives an application two versions");
}

export function readAddress(field: Field): string {
  const address = trim(field.string());
  const port = address.length <= 260 ? Number(ADDRESS.exec(address)?.[1]) : 0;
  return port >= 1 && port <= 65_535 ? address : field.fail("must be HOST:PORT");
}

export function readNames(field: Field): Map<string, string> {
  return new Map(field.or([], (names) => names.entries()).map(([key, name]) => [readDigest(key), readName(name)]));
}

function readName(field: Field): string {
  const name = trim(field.string(), / /);
  if (!name || utf8ToBytes(name).length > 64) field.fail("must be a name of 1 to 64 bytes");
  const isHidden = NOT_IN_A_NAME.test(name) || [...name].some((each) => (each.codePointAt(0) ?? 0) >= FIRST_TAG);
  return isHidden ? field.fail("holds a character that a name may not") : name;
}

/** Undefined if it is empty. */
function readExtension(field: Field): Extension | undefined {
  const it = field.record(["replaces", "rules", "names"], 2);
  const readPair = (pair: Field) => {
    const ids = pair.list((id) => id.u16());
    return ids.length === 2 ? (ids as [number, number]) : pair.fail("must be two ids");
  };
  const replaces = new Map(it.replaces.or([], (pairs) => pairs.list(readPair)));
  const [rules, names] = [it.rules.optional(readRules), readNames(it.names)];
  return rules || names.size > 0 || replaces.size > 0 ? { rules, names, replaces } : undefined;
}

function readRules(field: Field): Rules {
  const it = field.record([
    "checkpoint_interval",
    "clock_bound",
    "max_lifetime",
    "id_retention",
    "lease",
    "rejoin_period",
  ]);
  const { length, margin } = it.lease.record(["length", "margin"]);
  const flat = { ...it, lease: length, lease_margin: margin };
  return rulesOf((name) => flat[name].u64());
}
