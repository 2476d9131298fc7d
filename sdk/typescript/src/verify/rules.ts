// The settings that all of a cluster's replicas share. Lengths are in milliseconds.

import { type Encoded, u64 } from "./borsh.js";
import { ensure } from "./errors.js";

/** In the order of their encoding. */
export const RULES = [
  "checkpoint_interval",
  "clock_bound",
  "max_lifetime",
  "id_retention",
  "lease",
  "lease_margin",
  "rejoin_period",
] as const;

export type Rules = Record<(typeof RULES)[number], bigint>;

export const MAX_U64 = 2n ** 64n - 1n;

export function rulesOf(read: (name: keyof Rules) => bigint): Rules {
  return Object.fromEntries(RULES.map((name) => [name, read(name)])) as Rules;
}

export function encodeRules(rules: Rules): Encoded {
  return RULES.map((name) => u64(rules[name]));
}

export function checkRules({ checkpoint_interval, clock_bound, max_lifetime, lease, lease_margin }: Rules): void {
  ensure(checkpoint_interval >= 1n && checkpoint_interval <= 1024n, "checkpoint_interval is from 1 to 1024");
  const lastsLongEnough = max_lifetime === MAX_U64 || max_lifetime >= 4n * clock_bound + 60_000n;
  ensure(lastsLongEnough, "max_lifetime must be at least four times clock_bound, and a minute");
  ensure(lease <= 60_000n, "a lease is at most 60 s");
  ensure(lease_margin >= 5n && lease_margin >= lease / 100n, "lease_margin must be at least 5 ms, and 1% of the lease");
  ensure(lease / 2n >= lease_margin, "a lease must be at least twice its lease_margin");
}

export function checkRejoinPeriod({ rejoin_period }: Rules): void {
  ensure(rejoin_period >= 10_000n && rejoin_period <= 86_400_000n, "rejoin_period is from 10s to 1day");
}

export function checkChangedRules(rules: Rules, first: Rules): void {
  const kept = rules.max_lifetime === first.max_lifetime && rules.id_retention === first.id_retention;
  ensure(kept, "max_lifetime and id_retention never change");
  if (rules.rejoin_period !== first.rejoin_period) checkRejoinPeriod(rules);
  const isBoundSafe = rules.clock_bound >= 5000n || rules.clock_bound >= first.clock_bound;
  ensure(isBoundSafe, "clock_bound cannot be lowered below 5 s");
  checkRules(rules);
}
