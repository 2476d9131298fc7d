//! After a power cut, a replica's disk must still stand behind every vote that it has sent.

use std::collections::BTreeMap;

use quorate_consensus::paxos::PaxosRecord;
use quorate_consensus::pbft::PbftRecord;
use quorate_consensus::{Record, Standing};
use quorate_replica::Disk;
use quorate_sim::check::{CastVote, Phase};
use quorate_types::{Height, ReplicaId, View};

use super::TestnetError;
use super::folder::TestnetFolder;
use crate::store::{StateStore, VoteStore};

/// The latest view of each record. A later one replaces an earlier, and forbids all that the earlier did.
#[derive(Default)]
struct Stored {
    stable: Height,
    left_for: Option<View>,
    entered: Option<View>,
    /// For each slot, with the phase whose vote it allows.
    slots: BTreeMap<(Height, Phase), View>,
}

impl Stored {
    fn of(records: &[Record]) -> Self {
        let mut stored = Self::default();
        for record in records {
            match record {
                Record::Stable(stable) => stored.stable = stable.body.height,
                Record::Pbft(PbftRecord::Accepted(it)) => stored.add(it.body.0.slot, Phase::Prepare, it.body.0.view),
                Record::Pbft(PbftRecord::Prepared(it)) => stored.add(it.vote().slot, Phase::Commit, it.vote().view),
                Record::Pbft(PbftRecord::ViewChange { own, .. }) => stored.left_for = Some(own.body.view),
                Record::Pbft(PbftRecord::NewView(new)) => {
                    stored.entered = Some(new.body.view);
                    new.body.proposals.iter().for_each(|it| stored.add(it.body.0.slot, Phase::Prepare, new.body.view));
                }
                Record::Paxos(PaxosRecord::Promised(ballot)) => stored.left_for = Some(*ballot),
                Record::Paxos(PaxosRecord::Accepted(slot, it)) => stored.add(*slot, Phase::Accepted, it.ballot),
                _ => {}
            }
        }
        stored
    }

    fn add(&mut self, slot: Height, phase: Phase, view: View) {
        self.slots.entry((slot, phase)).and_modify(|latest| *latest = view.max(*latest)).or_insert(view);
    }

    fn stands_behind(&self, &CastVote { phase, view, slot, .. }: &CastVote) -> bool {
        let (holds, latest) = (
            |phase| slot <= self.stable || self.slots.get(&(slot, phase)) >= Some(&view),
            self.left_for.max(self.entered),
        );
        match phase {
            Phase::PrePrepare | Phase::Prepare => holds(Phase::Prepare) || latest > Some(view),
            Phase::Commit | Phase::Accepted => holds(phase),
            Phase::ViewChange | Phase::Promise | Phase::Accept => latest >= Some(view),
            Phase::NewView => self.entered >= Some(view),
            Phase::Checkpoint => true,
        }
    }
}

/// The first of these votes that the replica has forgotten, with that in words. Its process must have ended.
pub fn forgotten(folder: &TestnetFolder, id: ReplicaId, sent: &[CastVote]) -> Option<(CastVote, String)> {
    let (data, owner, last) = (folder.data(id), folder.owner(id), *sent.last()?);
    let search = || {
        let (_, records) = VoteStore::open_read_only(&data, owner)?;
        let (stored, standing) = (Stored::of(&records), Record::standing(&records));
        // One that has left an epoch, or must rejoin, never votes there again.
        let is_lost = |vote: &&CastVote| match standing {
            Standing::Voting(epoch) if vote.phase != Phase::Checkpoint => {
                vote.epoch > epoch || (vote.epoch == epoch && !stored.stands_behind(vote))
            }
            _ => false,
        };
        let signed = sent.iter().filter(|vote| vote.phase == Phase::Checkpoint).max_by_key(|vote| vote.slot);
        let unsynced = match signed {
            Some(vote) if StateStore::open_read_only(&data, owner)?.disk(None)?.last_block()? < vote.slot => signed,
            _ => None,
        };
        Ok::<_, TestnetError>(sent.iter().find(is_lost).or(unsynced).copied())
    };
    match search() {
        Ok(lost) => lost
            .map(|vote| (vote, format!("replica {id} had sent its {vote}, and a power cut took that from its disk"))),
        Err(error) => {
            Some((last, format!("replica {id} had voted, and after a power cut its disk is unreadable: {error}")))
        }
    }
}
