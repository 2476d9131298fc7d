//! Takes each step of the real cores in the model too, where its guards must hold. `quorate_model` has the rules.
//!
//! A step counts once every record up to it is durable, since until then nobody can have seen it. So what a crash
//! loses was never taken. The model's voter forgets nothing that was durable, even when the real disk does.

mod clients;
mod paxos;
mod pbft;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

pub use clients::Answers;
use quorate_consensus::{CertifiedBatch, Record};
use quorate_model::{Guarded, Id, NULL, Rules, Value, Voter};
use quorate_replica::CoreStep;
use quorate_types::crypto::Digest;
use quorate_types::membership::{Membership, Mode};
use quorate_types::message::{Batch, Header};
use quorate_types::{Epoch, Height, Millis, ReplicaId};

use super::Finding;

#[derive(Default)]
pub struct Steps {
    /// Those with more liars than they tolerate are left out.
    epochs: BTreeMap<Epoch, Box<dyn Follower>>,
    waiting: BTreeMap<ReplicaId, Waiting>,
}

/// The steps of one replica from its first record that is not yet durable.
#[derive(Default)]
struct Waiting {
    /// Each with its time by that replica's steady clock.
    steps: VecDeque<(Epoch, CoreStep, Millis)>,
    /// How many of them the write that is under way covers.
    writing: usize,
}

/// Says what each real step is in one protocol's model.
trait Translation: Default + 'static {
    type Voter: Voter;

    fn follow(&mut self, voter: &mut Stepper<'_, Self::Voter>, step: &CoreStep, now: Millis) -> Guarded;
}

/// One voter of the model, and the epoch that it is in.
struct Stepper<'a, V: Voter> {
    me: Id,
    state: &'a mut V,
    epoch: &'a mut quorate_model::Epoch<V>,
    members: &'a Membership,
}

impl<V: Voter> Stepper<'_, V> {
    fn take(&mut self, step: V::Step) -> Guarded {
        self.state.take(&step, self.epoch)?.into_iter().for_each(|message| self.epoch.send(self.me, message));
        Ok(())
    }

    fn has_sent(&self, message: V::Message) -> Guarded {
        self.epoch.has_sent(self.me, &message).then_some(()).ok_or("no step so far sends that")
    }
}

/// One epoch of the model, in either protocol.
trait Follower {
    fn follow(&mut self, replica: ReplicaId, step: &CoreStep, now: Millis) -> Guarded;
    fn restart(&mut self, replica: ReplicaId);
    /// False if that makes more liars than it tolerates.
    fn corrupt(&mut self, replica: ReplicaId) -> bool;
    fn checkpoint(&mut self, replica: ReplicaId, height: Height) -> Guarded;
    fn deliver(&self, decided: &CertifiedBatch) -> Guarded;
    fn execute(&mut self, header: &Header) -> Guarded;
}

struct Following<T: Translation> {
    members: Membership,
    epoch: quorate_model::Epoch<T::Voter>,
    voters: Vec<(T::Voter, T)>,
}

impl<T: Translation> Following<T> {
    fn boxed(members: &Membership, rules: Rules) -> Box<dyn Follower> {
        let voters = (0..rules.voters).map(|id| (T::Voter::new(id, &rules), T::default())).collect();
        Box::new(Self { members: members.clone(), epoch: quorate_model::Epoch::new(rules), voters })
    }
}

impl<T: Translation> Follower for Following<T> {
    fn follow(&mut self, replica: ReplicaId, step: &CoreStep, now: Millis) -> Guarded {
        let me = place(&self.members, replica)?;
        let (state, translation) = &mut self.voters[me];
        translation.follow(&mut Stepper { me, state, epoch: &mut self.epoch, members: &self.members }, step, now)
    }

    fn restart(&mut self, replica: ReplicaId) {
        place(&self.members, replica).into_iter().for_each(|me| self.voters[me].0.restart());
    }

    fn corrupt(&mut self, replica: ReplicaId) -> bool {
        place(&self.members, replica).into_iter().for_each(|liar| self.epoch.corrupt(liar));
        self.epoch.rules.liars.count_ones() as usize <= self.epoch.rules.f
    }

    fn checkpoint(&mut self, replica: ReplicaId, height: Height) -> Guarded {
        self.epoch.checkpoint(place(&self.members, replica)?, height.0)
    }

    fn deliver(&self, decided: &CertifiedBatch) -> Guarded {
        self.epoch.deliver(decided.slot.0, value(decided.batch.digest()))
    }

    fn execute(&mut self, header: &Header) -> Guarded {
        self.epoch.execute(header.height.0, value(header.batch), header.next.is_some())
    }
}

fn place(members: &Membership, replica: ReplicaId) -> Guarded<Id> {
    members.voters().position(|voter| voter == replica).ok_or("it is not a voter")
}

fn value(batch: Digest) -> Value {
    static EMPTY: std::sync::LazyLock<Digest> = std::sync::LazyLock::new(|| Batch::null().digest());
    if batch == *EMPTY { NULL } else { Value::from_be_bytes(*batch.0.first_chunk().expect("it has 32 bytes")) }
}

/// The thresholds are worked out afresh, and not taken from the members' fault model.
fn rules(members: &Membership) -> Rules {
    let voters = members.voters().count();
    let f = if members.mode() == Mode::Pbft { (voters - 1) / 3 } else { 0 };
    Rules { start: members.start().0, first_view: members.first_view().0, ..Rules::new(voters, f, members.window()) }
}

impl Steps {
    pub fn began(&mut self, members: &Membership, honest: &BTreeSet<ReplicaId>) {
        let liars = members.voters().enumerate().filter(|(_, id)| !honest.contains(id));
        let rules = Rules { liars: liars.map(|(place, _)| 1 << place).sum(), ..rules(members) };
        if rules.liars.count_ones() as usize <= rules.f {
            let follower = match members.mode() {
                Mode::Pbft => Following::<pbft::Pbft>::boxed(members, rules),
                Mode::Paxos => Following::<paxos::Paxos>::boxed(members, rules),
            };
            self.epochs.insert(members.epoch(), follower);
        }
    }

    pub fn distrust(&mut self, replica: ReplicaId) {
        self.waiting.remove(&replica);
        self.epochs.retain(|_, epoch| epoch.corrupt(replica));
    }

    pub fn stepped(&mut self, replica: ReplicaId, epoch: Epoch, step: CoreStep, now: Millis) -> Finding {
        // A read passes no gate.
        if let CoreStep::Read(_) | CoreStep::Confirmed(_) = step {
            return self.follow(replica, epoch, &step, now);
        }
        if !matches!(step, CoreStep::Persist(Record::Body { .. })) {
            self.waiting.entry(replica).or_default().steps.push_back((epoch, step, now));
        }
        self.release(replica, 0)
    }

    pub fn write_began(&mut self, replica: ReplicaId) {
        let waiting = self.waiting.entry(replica).or_default();
        waiting.writing = waiting.steps.len();
    }

    pub fn write_landed(&mut self, replica: ReplicaId) -> Finding {
        let durable = self.waiting.get_mut(&replica).map_or(0, |waiting| std::mem::take(&mut waiting.writing));
        self.release(replica, durable)
    }

    pub fn crashed(&mut self, replica: ReplicaId) {
        self.waiting.remove(&replica);
        self.epochs.values_mut().for_each(|epoch| epoch.restart(replica));
    }

    fn release(&mut self, replica: ReplicaId, mut durable: usize) -> Finding {
        while let Some(waiting) = self.waiting.get_mut(&replica)
            && let Some((epoch, step, now)) =
                waiting.steps.pop_front_if(|(_, step, _)| durable > 0 || !matches!(step, CoreStep::Persist(_)))
        {
            durable = durable.saturating_sub(1);
            self.follow(replica, epoch, &step, now)?;
        }
        Ok(())
    }

    fn follow(&mut self, replica: ReplicaId, epoch: Epoch, step: &CoreStep, now: Millis) -> Finding {
        let allowed = self.epochs.get_mut(&epoch).map_or(Ok(()), |epoch| epoch.follow(replica, step, now));
        allowed.map_err(|guard| format!("replica {replica} {}, but {guard}", crate::trace::describe_step(epoch, step)))
    }

    pub fn checkpointed(&mut self, replica: ReplicaId, epoch: Epoch, height: Height) -> Finding {
        let allowed = self.epochs.get_mut(&epoch).map_or(Ok(()), |epoch| epoch.checkpoint(replica, height));
        allowed.map_err(|guard| format!("replica {replica} signed checkpoint {height}, but {guard}"))
    }

    pub fn delivered(&self, replica: ReplicaId, decided: &CertifiedBatch) -> Finding {
        let epoch = decided.proof.epoch().and_then(|epoch| self.epochs.get(&epoch));
        let allowed = epoch.map_or(Ok(()), |epoch| epoch.deliver(decided));
        allowed.map_err(|guard| format!("replica {replica} delivered slot {}, but {guard}", decided.slot))
    }

    pub fn executed(&mut self, replica: ReplicaId, header: &Header) -> Finding {
        let allowed = self.epochs.get_mut(&header.epoch).map_or(Ok(()), |epoch| epoch.execute(header));
        allowed.map_err(|guard| format!("replica {replica} ran slot {}, but {guard}", header.height))
    }
}
