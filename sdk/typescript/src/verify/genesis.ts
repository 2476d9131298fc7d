// What a cluster is founded with. Its digest is the cluster's id.

import { option, Reader, raw, u8, u64 } from "./borsh.js";
import {
  type Charter,
  checkCharter,
  encodeAdmins,
  encodeKeys,
  encodeMembers,
  encodeMode,
  liars,
  type Membership,
  MODES,
} from "./charter.js";
import { digest } from "./crypto.js";
import { ensure } from "./errors.js";
import { checkRules, encodeRules, type Rules, rulesOf } from "./rules.js";

/** The state that a recovered cluster starts from. */
export interface Origin {
  cluster: string;
  height: bigint;
  checkpoint: string;
}

export interface Genesis extends Membership {
  nonce: string;
  testnet: boolean;
  /** Undefined if any key may be a client. */
  clients: readonly string[] | undefined;
  rules: Rules;
  origin: Origin | undefined;
}

export function clusterId(it: Genesis): string {
  const members = [encodeMode(it.mode), u8(it.testnet), encodeMembers(it), encodeAdmins(it)];
  const origin = option(it.origin, ({ cluster, height, checkpoint }) => [raw(cluster), u64(height), raw(checkpoint)]);
  return digest("genesis", [raw(it.nonce), members, option(it.clients, encodeKeys), encodeRules(it.rules), origin]);
}

/** Throws unless a cluster can be founded with it. */
export function firstCharter(genesis: Genesis): Charter {
  const charter = { ...genesis, number: 0n, addresses: new Map(), extra: undefined, extension: undefined };
  checkCharter(charter, genesis);
  checkRules(genesis.rules);
  return charter;
}

/** Replicas refuse a cluster whose largest message could not be sent. */
export function checkMessageSize(it: Genesis): void {
  const [signature, statement, slots] = [66, 128, 3 * Number(it.rules.checkpoint_interval)];
  const quorum = Math.floor((it.voters.size + liars(it)) / 2) + 1;
  const viewChange = 2 * statement + it.voters.size * signature + slots * (2 * statement + (quorum - 1) * signature);
  const fits = it.mode === "paxos" || statement + quorum * viewChange + slots * statement <= 8 * 1024 * 1024;
  ensure(fits, "with so many voters and this checkpoint_interval, a NEW-VIEW could exceed the frame limit");
}

/** Each must be the genesis of the cluster that the one before it was recovered from. */
export function checkPredecessors(genesis: Genesis, encoded: readonly string[]): void {
  let { origin } = genesis;
  for (const bytes of encoded.map(raw)) {
    ensure(digest("genesis", bytes) === origin?.cluster, "origin.geneses are not those of the earlier clusters");
    const earlier = Reader.whole(bytes, decodeGenesis);
    ensure(clusterId(earlier) === origin?.cluster, "one of origin.geneses is out of order");
    firstCharter(earlier);
    origin = earlier.origin;
  }
}

function decodeGenesis(from: Reader): Genesis {
  const byId = <T>(value: () => T) => new Map(from.list(() => [from.u16(), value()] as const));
  return {
    nonce: from.hex(),
    mode: from.choice(MODES),
    testnet: from.bool(),
    voters: byId(from.hex),
    learners: byId(from.hex),
    admins: from.list(from.hex),
    threshold: from.u16(),
    versions: byId(from.u32),
    clients: from.option(() => from.list(from.hex)),
    rules: rulesOf(from.u64),
    origin: from.option(() => ({ cluster: from.hex(), height: from.u64(), checkpoint: from.hex() })),
  };
}
