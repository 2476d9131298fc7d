//! Counts what blocks spend for nothing, against the keys and peers that sent it and the primary that ordered it.
//!
//! Whether a request is a repeat, or is costly, shows only once it has run. So an honest leader orders some, and then
//! stops taking requests from their sender. A primary's quotas are above what that lets through.

use std::collections::BTreeMap;

use quorate_types::crypto::PublicKey;
use quorate_types::limits::{MAX_BACKLOG_BLOCKS, MAX_BLOCK_WORK_BYTES, MAX_PIPELINE, MIB, REQUEST_KEPT_BYTES};
use quorate_types::message::{Batch, RequestId};
use quorate_types::{Grievance, Height, Millis, Quota, ReplicaId, Timestamp, Usage};

use crate::execution::{AccessControl, Costs, Worth};

const KEY_WASTE: Quota = Quota::hourly(32 * MIB as u64);
const PEER_WASTE: Quota = Quota::hourly(96 * MIB as u64);
/// One key can waste its quota through every voter, and a third of the voters can waste theirs.
const PRIMARY_WASTE_PER_VOTER: u64 = KEY_WASTE.amount + PEER_WASTE.amount / 3;
/// So many useful bytes pay for one wasted byte, since the retries of a busy cluster grow with its load.
const KEY_RATIO: u64 = 16;
const PRIMARY_RATIO: u64 = 8;

/// A key's work beyond the ordinary, while others are at work.
const KEY_COSTLY: Quota = Quota { amount: MAX_BLOCK_WORK_BYTES as u64, period: 4000 };
/// The primary's charge for a block in which a key is costly while others are at work.
const COSTLY_BLOCK: u64 = 1000;
const PRIMARY_COSTLY: Quota = Quota { amount: 128 * COSTLY_BLOCK, period: 12_800 };
/// A key is at work for this long after a request of its has run.
const AT_WORK: Millis = 1000;

/// An honest leader proposes no further ahead of the block that it has run.
const IN_FLIGHT_BLOCKS: u64 = MAX_BACKLOG_BLOCKS as u64 + MAX_PIPELINE;
const FORWARD_MEMORY: Millis = 60_000;
const MAX_ACCOUNTS: usize = 65_536;

/// One quota for each of many. Only those who owe something have an entry.
struct Accounts<K> {
    quota: Quota,
    usage: BTreeMap<K, Usage>,
}

impl<K: Ord> Accounts<K> {
    fn new(quota: Quota) -> Self {
        Self { quota, usage: BTreeMap::new() }
    }

    fn left(&self, whose: &K, now: Timestamp) -> Option<u64> {
        self.usage.get(whose).map(|&usage| self.quota.left(usage, now))
    }

    /// Whether that has used it up.
    fn charge(&mut self, whose: K, amount: u64, now: Timestamp) -> bool {
        if self.usage.len() >= MAX_ACCOUNTS && !self.usage.contains_key(&whose) {
            return false;
        }
        let usage = self.usage.entry(whose).or_default();
        self.quota.charge(usage, amount, now);
        usage.spent >= self.quota.amount
    }

    fn refund(&mut self, whose: &K, amount: u64) {
        self.usage.get_mut(whose).into_iter().for_each(|usage| usage.spent = usage.spent.saturating_sub(amount));
    }

    fn forget_settled(&mut self, now: Timestamp) {
        self.usage.retain(|_, usage| self.quota.spent(*usage, now) > 0);
    }
}

/// A block that has run, as this replica saw it come.
pub struct Ran<'a> {
    pub height: Height,
    pub time: Timestamp,
    pub batch: &'a Batch,
    pub costs: &'a Costs,
    /// Whether each request had come from its client. Otherwise somebody else may have replayed it.
    pub from_client: &'a [bool],
    /// If the block is the present primary's own choice.
    pub primary: Option<ReplicaId>,
    pub voters: usize,
    pub access: &'a AccessControl,
}

pub struct Waste {
    keys: Accounts<PublicKey>,
    peers: Accounts<ReplicaId>,
    primaries: Accounts<ReplicaId>,
    costly_keys: Accounts<PublicKey>,
    /// For each costly key, or for all of them together.
    costly_under_primary: Accounts<Option<PublicKey>>,
    /// As leader: who forwarded each request lately, and when.
    forwarded: BTreeMap<RequestId, (ReplicaId, Timestamp)>,
    /// The last two keys whose requests have run, the later first.
    at_work: [Option<(PublicKey, Timestamp)>; 2],
    /// Up to this block, a request may have been proposed before its key was revoked.
    excused_through: Height,
}

impl Waste {
    pub fn new(head: Height) -> Self {
        let mut waste = Self {
            keys: Accounts::new(KEY_WASTE),
            peers: Accounts::new(PEER_WASTE),
            primaries: Accounts::new(Quota::hourly(PRIMARY_WASTE_PER_VOTER)),
            costly_keys: Accounts::new(KEY_COSTLY),
            costly_under_primary: Accounts::new(PRIMARY_COSTLY),
            forwarded: BTreeMap::new(),
            at_work: [None; 2],
            excused_through: Height::ZERO,
        };
        if head > Height::ZERO {
            waste.revoked(head);
        }
        waste
    }

    /// This block has revoked a key, or one that was not seen may have.
    pub fn revoked(&mut self, height: Height) {
        self.excused_through = height + IN_FLIGHT_BLOCKS;
    }

    /// The key may send more while less than this is on its way.
    pub fn room_for(&self, key: &PublicKey, now: Timestamp) -> u64 {
        let costly =
            if self.is_costly(key, now) { self.costly_keys.left(key, now).map(|left| left.min(1)) } else { None };
        costly.unwrap_or(u64::MAX).min(self.keys.left(key, now).unwrap_or(u64::MAX))
    }

    /// It then gets one request at a time, and no backup times the leader on that.
    pub fn is_costly(&self, key: &PublicKey, now: Timestamp) -> bool {
        self.costly_keys.left(key, now).is_some_and(|left| left < KEY_COSTLY.amount / 2)
    }

    pub fn may_forward(&self, peer: ReplicaId, now: Timestamp) -> bool {
        self.peers.left(&peer, now) != Some(0)
    }

    pub fn forwarded(&mut self, id: RequestId, peer: ReplicaId, now: Timestamp) {
        self.forwarded.insert(id, (peer, now));
    }

    pub fn leader_changed(&mut self) {
        self.costly_under_primary.usage.clear();
    }

    pub fn forget_settled(&mut self, now: Timestamp) {
        [&mut self.keys, &mut self.costly_keys].into_iter().for_each(|keys| keys.forget_settled(now));
        [&mut self.peers, &mut self.primaries].into_iter().for_each(|members| members.forget_settled(now));
        self.costly_under_primary.forget_settled(now);
        self.forwarded.retain(|_, (_, at)| now.abs_diff(*at) < FORWARD_MEMORY);
    }

    /// Returns what the primary has done wrong, if anything.
    pub fn count(&mut self, block: &Ran<'_>) -> Option<Grievance> {
        let (rubbish, costly) = (self.count_requests(block), self.count_work(block));
        rubbish
            .then_some(Grievance::Rubbish)
            .or(costly.then_some(Grievance::Costly))
            .filter(|_| block.primary.is_some())
    }

    fn count_requests(
        &mut self,
        &Ran { height, time, batch, costs, from_client, primary, voters, access }: &Ran<'_>,
    ) -> bool {
        let mut wasted = if batch.requests().is_empty() { 8 * REQUEST_KEPT_BYTES as u64 } else { 0 };
        let (mut useful, mut unknown) = (0, false);
        for ((request, &(worth, bytes)), &from_client) in batch.requests().iter().zip(&costs.requests).zip(from_client)
        {
            let key = access.share_of(request.client());
            match worth {
                Worth::Useful => {
                    useful += bytes;
                    self.keys.refund(&key, bytes / KEY_RATIO);
                    let other = self.at_work.into_iter().flatten().find(|(other, _)| *other != key);
                    self.at_work = [Some((key, time)), other];
                }
                Worth::Wasted => {
                    wasted += bytes;
                    if from_client {
                        self.keys.charge(key, bytes, time);
                    } else if let Some(&(peer, _)) = self.forwarded.get(&request.id()) {
                        self.peers.charge(peer, bytes, time);
                    }
                }
                Worth::Unknown => unknown |= height > self.excused_through,
            }
        }
        let Some(primary) = primary else { return false };
        self.primaries.quota.amount = voters as u64 * PRIMARY_WASTE_PER_VOTER;
        self.primaries.refund(&primary, useful / PRIMARY_RATIO);
        unknown || (wasted > 0 && self.primaries.charge(primary, wasted, time))
    }

    fn count_work(&mut self, &Ran { time, costs, primary, .. }: &Ran<'_>) -> bool {
        let at_work = self.at_work.into_iter().flatten().filter(|(_, at)| time.abs_diff(*at) <= AT_WORK);
        let is_in_the_way = |key: &PublicKey| at_work.clone().any(|(other, _)| other != *key);
        for (key, extra) in costs.extra_work_by_key().filter(|(key, _)| is_in_the_way(key)) {
            self.costly_keys.charge(key, extra as u64, time);
        }
        let mut too_often = false;
        for key in costs.costly_keys().filter(is_in_the_way).map(Some).chain(costs.overrun.then_some(None)) {
            too_often |= primary.is_some() && self.costly_under_primary.charge(key, COSTLY_BLOCK, time);
        }
        too_often
    }
}
