// `cluster.toml`: the genesis, and each change since.

import { raw, u8, u64 } from "./borsh.js";
import { readAddress, readChange, readKeys, readNames, readVersions, votersAndLearners } from "./change.js";
import { type Charter, MODES, repeated } from "./charter.js";
import { digest, hasSigned, isSoundKey } from "./crypto.js";
import { readDuration } from "./duration.js";
import { Epochs } from "./epochs.js";
import { ClusterError, ensure, ReceiptError, within } from "./errors.js";
import { checkStamp, type Field } from "./field.js";
import { checkMessageSize, checkPredecessors, type Genesis } from "./genesis.js";
import { readDigest } from "./header.js";
import { checkRejoinPeriod, RULES, rulesOf } from "./rules.js";
import { content } from "./text.js";
import { parseClusterToml } from "./toml.js";

const GENESIS = ["mode", "nonce", "testnet", "admins", "threshold", "clients", "open", "rules", "versions"] as const;
const FIELDS = ["kind", "format", ...GENESIS, "origin", "names", "replica", "change", "retirement"] as const;
const RETIRE_TAG = 11;

type File = Record<(typeof FIELDS)[number], Field>;

/** A cluster file that has been read and checked. Whoever writes that file chooses whom you trust. */
export class Cluster {
  /** The cluster's id, as `quorate status --json` prints it. */
  readonly id: string;
  /** The epoch that the file pins. It trusts no keys from before that. */
  readonly epoch: bigint;
  /** @internal */
  readonly epochs: Epochs;
  readonly #names: ReadonlyMap<string, string>;

  /** Takes the contents of `cluster.toml`, or throws a `ClusterError`. */
  constructor(toml: string | Uint8Array) {
    try {
      ensure(typeof toml === "string" || toml instanceof Uint8Array, "give the contents of cluster.toml");
      const { rest, changes } = parseClusterToml(content(toml));
      checkStamp(rest, "cluster");
      const file = rest.record(FIELDS);
      const all = [...file.change.or([], (list) => list.list((change) => change)), ...changes];
      const read = (change: Field, at: number) => within(`in change ${at + 1}, `, () => readChange(change));
      this.epochs = Epochs.of(readGenesis(file), all.map(read));
      checkMessageSize(this.epochs.genesis);
      checkRetirement(file.retirement, this.epochs);
      this.#names = readNames(file.names);
    } catch (error) {
      throw error instanceof ReceiptError
        ? new ClusterError(`the cluster file cannot be used: ${error.message}`)
        : error;
    }
    this.id = this.epochs.cluster;
    this.epoch = this.epochs.pinned.number;
  }

  /** The latest name that the file gives to a key. */
  nameOf(key: string): string | undefined {
    const naming = this.epochs.all.findLast(({ charter }) => charter.extension?.names.has(key));
    return (naming?.charter.extension?.names ?? this.#names).get(key);
  }
}

function readKey(field: Field): string {
  const key = readDigest(field);
  return isSoundKey(key) ? key : field.fail("is not a sound ed25519 public key");
}

function readGenesis(file: File): Genesis {
  const flag = (field: Field) => field.or(false, () => field.bool());
  const keys = (field: Field) => field.or([], () => readKeys(field, readKey));
  const replicas = file.replica.list((each) => {
    const { id, key, learner, peers, clients } = each.record(["id", "key", "learner", "peers", "clients"]);
    return { id: id.u16(), key: readKey(key), learner: flag(learner), addresses: [peers, clients].map(readAddress) };
  });
  const twice = repeated(replicas.flatMap(({ addresses }) => addresses));
  ensure(!twice, `the address ${twice} is given twice`);
  const [open, clients, rules] = [flag(file.open), keys(file.clients), file.rules.record(RULES)];
  ensure(!open || clients.length === 0, "with open = true any key is a client, so the clients list must be empty");
  const origin = file.origin.optional((field) => field.record(["cluster", "height", "checkpoint", "geneses"], 3));
  const genesis = {
    nonce: readDigest(file.nonce),
    mode: file.mode.choice(MODES),
    testnet: flag(file.testnet),
    ...votersAndLearners(replicas, file.replica),
    admins: keys(file.admins),
    threshold: file.threshold.u16(),
    versions: readVersions(file.versions),
    clients: open ? undefined : clients,
    rules: rulesOf((name) => (name === "checkpoint_interval" ? rules[name].u64() : readDuration(rules[name]))),
    origin: origin && {
      cluster: readDigest(origin.cluster),
      height: origin.height.u64(),
      checkpoint: readDigest(origin.checkpoint),
    },
  };
  checkRejoinPeriod(genesis.rules);
  checkPredecessors(genesis, origin?.geneses.or([], (list) => list.list((each) => each.hex())) ?? []);
  return genesis;
}

/** A retired cluster's receipts stay valid, but a file with a false retirement is refused. */
function checkRetirement(field: Field, epochs: Epochs): void {
  const readApproval = (each: Field) => {
    const { key, signature } = each.record(["key", "signature"]);
    return [readKey(key), signature.hex(64)] as const;
  };
  const approvals = [...new Map(field.or([], () => field.list(readApproval)))];
  if (approvals.length === 0) return;
  const proposal = digest("proposal", [raw(epochs.cluster), u64(0n), u8(RETIRE_TAG)]);
  const areEnough = ({ admins, threshold }: Charter) =>
    approvals.length >= threshold && approvals.every(([key]) => admins.includes(key));
  const isApproved =
    epochs.all.some(({ charter }) => areEnough(charter)) &&
    approvals.every(([key, signature]) => hasSigned(key, proposal, signature));
  ensure(isApproved, "its retirement is not approved by enough of the admins");
}
