//! Splits a message into a shard for each backup, so that it can be rebuilt without those of any f. The code is Reed-Solomon.

use std::collections::BTreeMap;
use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::{Claims, Digest, Domain, Invalid, Verifiable};
use quorate_types::limits::{KIB, MAX_BATCH_BYTES, MAX_VOTERS};
use quorate_types::membership::Membership;
use quorate_types::{Epoch, Height, ReplicaId, View, codec};

/// A whole PRE-PREPARE.
const MAX_MESSAGE_BYTES: usize = MAX_BATCH_BYTES + KIB;
/// At multiples of this, every version of the library computes the same code.
const ALIGNMENT: usize = 64;

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Shard {
    pub epoch: Epoch,
    pub view: View,
    pub slot: Height,
    /// With one, it is from the primary and is the receiver's to pass on. Without, it is the sender's.
    pub manifest: Option<Manifest>,
    pub bytes: Vec<u8>,
}

/// It is unsigned, so it counts only from the primary's own link.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Manifest {
    /// Of the message.
    pub length: u32,
    /// Of each backup's shard, by ascending id.
    #[borsh(deserialize_with = "codec::at_most::<MAX_VOTERS, _, _>")]
    pub digests: Vec<Digest>,
}

impl Manifest {
    pub fn digest_of(shard: &[u8]) -> Digest {
        Digest::of(Domain::Shard, shard)
    }
}

impl fmt::Debug for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.manifest.is_some() { "shard to pass on" } else { "shard" };
        write!(f, "{kind}, view {}, slot {}", self.view, self.slot)
    }
}

/// How many shards there are, and how many rebuild the message.
#[derive(Clone, Copy, Debug)]
pub struct Code {
    pub total: usize,
    pub needed: usize,
}

impl Code {
    /// As many are needed as a backup must hear PREPARE from, so coding asks for no link that voting does not.
    /// `None` where it would save nothing.
    pub fn of(members: &Membership) -> Option<Self> {
        let (total, needed) = (members.faults().voters() - 1, members.faults().quorum() - 1);
        (1 < needed && needed < total).then_some(Self { total, needed })
    }

    fn shard_bytes(self, length: usize) -> usize {
        length.div_ceil(self.needed).next_multiple_of(ALIGNMENT)
    }

    pub fn split(self, mut message: Vec<u8>) -> (Manifest, Vec<Vec<u8>>) {
        let (length, size) = (message.len() as u32, self.shard_bytes(message.len()));
        message.resize(size * self.needed, 0);
        let recovery = reed_solomon_simd::encode(self.needed, self.total - self.needed, message.chunks(size));
        let recovery = recovery.expect("the counts and the size are within its range");
        let shards = Vec::from_iter(message.chunks(size).map(<[u8]>::to_vec).chain(recovery));
        (Manifest { length, digests: shards.iter().map(|shard| Manifest::digest_of(shard)).collect() }, shards)
    }

    pub fn fits(self, manifest: &Manifest, place: usize, shard: &[u8]) -> bool {
        shard.len() == self.shard_bytes(manifest.length as usize)
            && manifest.digests[place] == Manifest::digest_of(shard)
    }
}

/// The place of a backup's shard.
pub fn place_of(backup: ReplicaId, members: &Membership, view: View) -> Option<usize> {
    members.others(members.primary(view)).position(|id| id == backup)
}

impl Verifiable for Shard {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        let code = Code::of(claims.members()).ok_or(Invalid::Shape("these voters use no shards"))?;
        Invalid::unless(self.bytes.len() <= code.shard_bytes(MAX_MESSAGE_BYTES), "a shard is too large")?;
        self.manifest.iter().try_for_each(|Manifest { length, digests }| {
            let is_sound = (1..=MAX_MESSAGE_BYTES).contains(&(*length as usize)) && digests.len() == code.total;
            Invalid::unless(is_sound, "a manifest has the wrong length or count")
        })
    }
}

/// Enough shards of one message, by place. Each fits its manifest.
#[derive(Clone)]
pub struct Shards {
    pub(super) code: Code,
    pub(super) length: usize,
    pub(super) by_place: BTreeMap<usize, Vec<u8>>,
}

impl Shards {
    /// The primary chose every one of these bytes, and they may be anything.
    pub fn join(self) -> Vec<u8> {
        let (Code { total, needed }, mut originals) = (self.code, self.by_place);
        let recovery = originals.split_off(&needed).into_iter().map(|(place, shard)| (place - needed, shard));
        let held = originals.iter().map(|(&place, shard)| (place, shard));
        let restored = reed_solomon_simd::decode(needed, total - needed, held, recovery);
        originals.extend(restored.expect("there are enough, and of one size"));
        let mut message = Vec::from_iter(originals.into_values()).concat();
        message.truncate(self.length);
        message
    }
}

impl fmt::Debug for Shards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shards of {} bytes", self.length)
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::IteratorRandom;
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn any_large_enough_set_of_shards_rebuilds_the_message() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        for _ in 0..100 {
            let total = rng.random_range(3..MAX_VOTERS);
            let code = Code { total, needed: rng.random_range(2..total) };
            let message = Vec::from_iter((0..rng.random_range(1..9000)).map(|_| rng.random::<u8>()));
            let (manifest, shards) = code.split(message.clone());
            assert!(shards.iter().enumerate().all(|(place, shard)| code.fits(&manifest, place, shard)));
            assert!(!code.fits(&Manifest { length: 1 << 20, ..manifest }, 0, &shards[0]));
            let by_place = shards.into_iter().enumerate().choose_multiple(rng, code.needed).into_iter().collect();
            assert!(Shards { code, length: message.len(), by_place }.join() == message, "{code:?}");
        }
    }
}
