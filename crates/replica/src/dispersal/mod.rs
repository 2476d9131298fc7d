//! Spreads a large PRE-PREPARE through the backups, so that the primary's uplink does not carry a copy for each.
//!
//! The primary sends each backup one shard, with the digests of all. Each backup passes its own on to the rest, and keeps
//! only those that have the digests which it was itself given. So a backup can withhold a shard and cannot spoil one.
//! What they rebuild is then taken as any frame from the primary is, and verified whole. Safety rests on nothing here:
//! if too few arrive, the primary resends the PRE-PREPARE as it would one that was lost.

mod shards;

use std::collections::BTreeMap;

use quorate_types::limits::{KIB, MIB};
use quorate_types::membership::{Membership, Mode};
use quorate_types::message::Batch;
use quorate_types::{Epoch, Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks, View, codec};
use shards::place_of;
pub use shards::{Code, Manifest, Shard, Shards};

use crate::context::ReplicaContext;
use crate::{Action, PeerMessage, Settings};

/// Coding costs another hop, and the backups' uplinks. It pays once a shard is a small part of a large batch.
const LEAST_SHARDS_NEEDED: usize = 4;
const LEAST_CODED_BYTES: usize = 32 * KIB;
/// Shards that came before their manifest. The voters have equal parts of this.
const MAX_EARLY_BYTES: usize = 32 * MIB;
/// A shard is passed on before anyone knows what it is part of. So a backup stops once manifests have promised this much
/// that has not become accepted proposals, and a faulty primary can keep it sending only a trickle.
const MAX_UNPROVEN_BYTES: usize = 32 * MIB;
const FORGIVEN_BYTES_PER_TICK: usize = 128 * KIB;
/// For this long the primary is asked not to resend a proposal whose shards are arriving.
const PATIENCE: Ticks = TICKS_PER_TIMEOUT / 2;
const ABANDONED_AFTER: Ticks = 10 * TICKS_PER_TIMEOUT;

/// What to send in place of a message. `None` unless it is a large proposal for every backup.
pub fn split(
    (to, message): (&[ReplicaId], &PeerMessage),
    members: &Membership,
    settings: &Settings,
) -> Option<Vec<(ReplicaId, Shard)>> {
    let Some(quorate_consensus::pbft::Message::PrePrepare(proposal, batch)) = message.as_pbft() else { return None };
    let (code, epoch, view, slot) =
        (code_of(members, settings)?, members.epoch(), proposal.body.0.view, proposal.body.0.slot);
    if (batch.size() < LEAST_CODED_BYTES && !settings.codes_every_proposal)
        || message.epoch() != Some(epoch)
        || !members.others(members.primary(view)).eq(to.iter().copied())
    {
        return None;
    }
    let (manifest, shards) = code.split(codec::encode(message));
    let shard = |bytes| Shard { epoch, view, slot, manifest: Some(manifest.clone()), bytes };
    Some(to.iter().copied().zip(shards.into_iter().map(shard)).collect())
}

/// Under version 1, a voter may know nothing of shards.
fn code_of(members: &Membership, settings: &Settings) -> Option<Code> {
    let pays = |code: &Code| code.needed >= LEAST_SHARDS_NEEDED || settings.codes_every_proposal;
    Code::of(members).filter(|code| pays(code) && members.mode() == Mode::Pbft && members.version() >= 2)
}

/// A backup's side.
#[derive(Default)]
pub struct Dispersal {
    /// What the rest is about.
    view: (Epoch, View),
    /// The highest slot whose shard it has passed on. A primary proposes in order, so this limits it to one for each.
    relayed: Height,
    unproven_bytes: usize,
    assemblies: BTreeMap<Height, Assembly>,
}

struct Assembly {
    opened: Ticks,
    manifest: Option<Manifest>,
    /// By place. They are unchecked until there is a manifest, and gone once they have been joined.
    shards: Option<BTreeMap<usize, Vec<u8>>>,
}

impl Dispersal {
    pub fn on_shard(&mut self, cx: &mut ReplicaContext, from: ReplicaId, mut shard: Shard) {
        self.forget_old(cx);
        let (members, me, view, slot) = (cx.members(), cx.id(), shard.view, shard.slot);
        let low = cx.core.stable_height().max(members.start());
        let Some((code, own)) = code_of(members, cx.settings).zip(place_of(me, members, view)) else { return };
        if view != self.view.1 || slot <= low.max(cx.apply_queue.delivered()) || slot > low + members.window() {
            return;
        }
        match (shard.manifest.take(), place_of(from, members, view)) {
            (Some(manifest), _) if from == members.primary(view) => {
                let unproven = self.unproven_bytes + manifest.length as usize;
                if slot <= self.relayed || unproven > MAX_UNPROVEN_BYTES || !code.fits(&manifest, own, &shard.bytes) {
                    return;
                }
                (self.relayed, self.unproven_bytes) = (slot, unproven);
                cx.outbox.send_to_all(members.others(from).filter(|&id| id != me), PeerMessage::Shard(shard.clone()));
                self.begin(cx, slot, code, manifest, (own, shard.bytes));
            }
            (None, Some(place)) if slot > self.relayed || self.assemblies.contains_key(&slot) => {
                self.add(cx, slot, code, (place, shard.bytes))
            }
            _ => return,
        }
        if let Some(Assembly { manifest: Some(manifest), shards, .. }) = self.assemblies.get_mut(&slot)
            && let Some(by_place) = shards.take_if(|shards| shards.len() >= code.needed)
        {
            let shards = Shards { code, length: manifest.length as usize, by_place };
            cx.outbox.push(Action::Join(members.primary(view), shards));
        }
    }

    /// The core has accepted this batch, or the slot is decided. One that has merely arrived may be anybody's.
    pub fn has_batch(&mut self, slot: Height, batch: &Batch) {
        if let Some(manifest) = self.assemblies.get(&slot).and_then(|it| it.manifest.as_ref()) {
            let proven = (manifest.length as usize).min(batch.size() + KIB);
            self.unproven_bytes = self.unproven_bytes.saturating_sub(proven);
            self.assemblies.remove(&slot);
        }
    }

    fn open(&mut self, cx: &ReplicaContext, slot: Height) -> &mut Assembly {
        let new = Assembly { opened: cx.ticks, manifest: None, shards: Some(BTreeMap::new()) };
        self.assemblies.entry(slot).or_insert(new)
    }

    fn begin(&mut self, cx: &ReplicaContext, slot: Height, code: Code, manifest: Manifest, own: (usize, Vec<u8>)) {
        let assembly = self.open(cx, slot);
        let shards = assembly.shards.get_or_insert_default();
        shards.retain(|&place, shard| code.fits(&manifest, place, shard));
        shards.insert(own.0, own.1);
        (assembly.opened, assembly.manifest) = (cx.ticks, Some(manifest));
    }

    fn add(&mut self, cx: &ReplicaContext, slot: Height, code: Code, (place, shard): (usize, Vec<u8>)) {
        let unchecked = self.assemblies.values().filter(|it| it.manifest.is_none());
        let early: usize = unchecked.filter_map(|it| it.shards.as_ref()?.get(&place)).map(Vec::len).sum();
        let Assembly { manifest, shards: Some(shards), .. } = self.open(cx, slot) else { return };
        let has_room = early + shard.len() <= MAX_EARLY_BYTES / code.total;
        if !shards.contains_key(&place) && manifest.as_ref().map_or(has_room, |it| code.fits(it, place, &shard)) {
            shards.insert(place, shard);
        }
    }

    fn forget_old(&mut self, cx: &ReplicaContext) {
        let view = (cx.members().epoch(), cx.core.leadership().view);
        if self.view != view {
            *self = Self { view, ..Self::default() };
        }
        let delivered = cx.apply_queue.delivered();
        self.assemblies.retain(|&slot, it| slot > delivered && cx.ticks - it.opened < ABANDONED_AFTER);
    }

    /// Returns a bit for each slot after the last delivered one, which is set if its proposal is on its way.
    pub fn tick(&mut self, cx: &ReplicaContext) -> u64 {
        self.forget_old(cx);
        self.unproven_bytes = self.unproven_bytes.saturating_sub(FORGIVEN_BYTES_PER_TICK);
        let arriving =
            self.assemblies.iter().filter(|(_, it)| it.manifest.is_some() && cx.ticks - it.opened <= PATIENCE);
        let bit = |slot: Height| 1u64.checked_shl((slot - cx.apply_queue.delivered() - 1).try_into().ok()?);
        arriving.filter_map(|(&slot, _)| bit(slot)).sum()
    }
}
