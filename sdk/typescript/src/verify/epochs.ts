// A cluster's epochs, each vouched for by the one before it. It follows `EpochChain` in the Rust source.

import { raw, u64 } from "./borsh.js";
import type { Change } from "./change.js";
import { type Charter, charterDigest, checkCharter, isSameCharter, liars, ownVersion } from "./charter.js";
import { digest, hasSigned } from "./crypto.js";
import { ensure, within } from "./errors.js";
import { clusterId, firstCharter, type Genesis } from "./genesis.js";
import { encodeHeader, type Header, type Signatures } from "./header.js";

const MAX_EPOCH = 1n << 62n;
const MAX_KEPT_CHANGES = 256;
/** A change that keeps the charter only says where an epoch began. That matters for the last two. */
const RECENT_CHANGES = 2;

export interface Epoch {
  number: bigint;
  /** The last block before it. */
  start: bigint;
  charter: Charter;
}

interface ProvedEpoch extends Epoch {
  change: Change;
  amends: boolean;
}

/** It never changes, so no receipt can affect the verdict on another. */
export class Epochs {
  private constructor(
    readonly cluster: string,
    readonly genesis: Genesis,
    private readonly first: Epoch,
    private readonly later: readonly ProvedEpoch[],
  ) {}

  /** With the changes of a cluster file. */
  static of(genesis: Genesis, changes: readonly Change[]): Epochs {
    const first = { number: 0n, start: genesis.origin?.height ?? 0n, charter: firstCharter(genesis) };
    let epochs = new Epochs(clusterId(genesis), genesis, first, []);
    // A file keeps only the latest changes. If it is full, the oldest is taken on its word.
    const [oldest = 0n, latest = 0n] = [changes[0]?.charter.number, changes.at(-1)?.charter.number];
    const resumes = oldest > 1n && latest - oldest >= MAX_KEPT_CHANGES - 1;
    for (const [at, change] of changes.entries()) {
      epochs = within(`change ${at + 1} does not follow from what is above it: `, () => {
        const isAhead = change.header.epoch >= epochs.newest.number;
        if (resumes && !isAhead) return epochs;
        ensure(resumes || (isAhead && change.charter.number === BigInt(at + 1)), "a change is missing");
        const { charter } = change;
        ensure(ownVersion(charter) !== 2 || charter.extension || !charter.extra, "it lacks its extension");
        if (!resumes || at > 0) return epochs.#follow(change, false);
        checkShape(change);
        return epochs.#with(change, true);
      });
    }
    return epochs;
  }

  get all(): Epoch[] {
    return [this.first, ...this.later];
  }

  get newest(): Epoch {
    return this.later.at(-1) ?? this.first;
  }

  /** The epoch that the newest charter began. A cluster file trusts no keys from before it. */
  get pinned(): Epoch {
    return this.later.findLast(({ amends }) => amends) ?? this.first;
  }

  charterOf(epoch: bigint): Charter {
    return (this.later.findLast(({ number }) => number <= epoch) ?? this.first).charter;
  }

  /** Every signature must verify, even those beyond the number needed. */
  checkSigned(epoch: bigint, header: Header, signatures: Signatures): void {
    const charter = this.charterOf(epoch);
    const needed = liars(charter) + 1;
    ensure(
      signatures.size >= needed,
      `there are too few signers: ${signatures.size}, and this cluster needs ${needed}`,
    );
    const message = digest("header", [raw(this.cluster), u64(epoch), encodeHeader(header)]);
    for (const [replica, signature] of signatures) {
      const key = charter.voters.get(replica);
      ensure(key, `replica ${replica} is not a voter`);
      ensure(hasSigned(key, message, signature), `the signature of replica ${replica} does not verify`);
    }
  }

  /** With the changes that a receipt brings to show who signed it. They may leave out those that kept the voters. */
  extendedTo(epoch: bigint, changes: readonly Change[]): Epochs {
    const inOrder = changes.every(({ header }, at) => header.epoch < (changes[at + 1]?.header.epoch ?? epoch));
    ensure(inOrder, "in its changes of membership, the epochs are out of order");
    if (this.#hasForgotten(epoch)) {
      const cause = `it was signed in epoch ${epoch}, whose keys are older than any change that the cluster file keeps: `;
      return within(cause, () => new Epochs(this.cluster, this.genesis, this.first, []).extendedTo(epoch, changes));
    }
    let extended: Epochs = this;
    for (const change of changes) {
      const [ended, known, next] = [change.header.epoch, extended.newest.charter.number, change.charter.number];
      if (ended >= extended.newest.number) {
        const outdated = `the cluster file ends at change ${known}, and may be out of date. In change ${next}, `;
        const part = next > known + 1n ? outdated : "in its changes of membership, ";
        extended = within(part, () => extended.#follow(change, true));
      } else if (!this.#hasForgotten(ended) && !this.later.some((own) => isSameChange(own.change, change))) {
        within("in its changes of membership, ", () => this.#checkChange(change));
      }
    }
    return extended;
  }

  /** Whether the change that made this epoch's keys has been dropped. */
  #hasForgotten(epoch: bigint): boolean {
    const [oldest] = this.later;
    return oldest !== undefined && oldest.charter.number > 1n && epoch < oldest.number;
  }

  #checkChange(change: Change): void {
    checkShape(change);
    this.checkSigned(change.header.epoch, change.header, change.signatures);
  }

  #follow(change: Change, maySkip: boolean): Epochs {
    const { charter, start } = this.newest;
    const [amends, step] = [!isSameCharter(change.charter, charter), change.charter.number - charter.number];
    ensure((!amends || step === 1n || (maySkip && step > 1n)) && change.header.height > start, "a change is missing");
    this.#checkChange(change);
    return this.#with(change, amends);
  }

  #with(change: Change, amends: boolean): Epochs {
    const { header, charter } = change;
    checkCharter(charter, this.genesis);
    const later = [...this.later, { number: header.epoch + 1n, start: header.height, charter, change, amends }];
    if (later.at(-RECENT_CHANGES - 1)?.amends === false) later.splice(-RECENT_CHANGES - 1, 1);
    if (ownVersion(charter) >= 2) later.splice(0, later.filter((each) => each.amends).length - MAX_KEPT_CHANGES);
    return new Epochs(this.cluster, this.genesis, this.first, later);
  }
}

function checkShape({ header, charter }: Change): void {
  ensure(header.epoch < MAX_EPOCH, "the epoch is out of place");
  ensure(header.next === charterDigest(charter), "the members are not the ones that the header names");
}

function isSameChange(a: Change, b: Change): boolean {
  const isSignedAlike = [...a.signatures].every(([replica, signature]) => b.signatures.get(replica) === signature);
  return (
    isSignedAlike &&
    a.signatures.size === b.signatures.size &&
    digest("block", encodeHeader(a.header)) === digest("block", encodeHeader(b.header)) &&
    isSameCharter(a.charter, b.charter)
  );
}
