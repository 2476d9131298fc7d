//! What both protocols share: the messages of one epoch, the slots that have run, checkpoints, and the end.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Guarded, Id, Rules, Slot, Value, Vote, Voter, require};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Epoch<V: Voter> {
    pub rules: Rules,
    /// Each with a bit for every honest voter that has sent it.
    sent: BTreeMap<V::Message, u64>,
    checkpoints: BTreeMap<Slot, u64>,
    decided: BTreeSet<(Slot, Value)>,
    /// The last slot that any honest replica has run.
    executed: Slot,
    ended: bool,
}

impl<V: Voter> Epoch<V> {
    pub fn new(rules: Rules) -> Self {
        let (sent, checkpoints, decided) = Default::default();
        Self { rules, sent, checkpoints, decided, executed: rules.start, ended: false }
    }

    pub fn send(&mut self, by: Id, message: V::Message) {
        let deciding = V::deciding(&message);
        let senders = self.sent.entry(message).or_default();
        *senders |= 1 << by;
        if (*senders | self.rules.liars).count_ones() as usize >= self.rules.quorum {
            self.decided.extend(deciding.map(|Vote { slot, value, .. }| (slot, value)));
        }
    }

    /// From now on that voter lies.
    pub fn corrupt(&mut self, voter: Id) {
        self.rules.liars |= 1 << voter;
        Vec::from_iter(self.sent.keys().cloned()).into_iter().for_each(|message| self.send(voter, message));
    }

    fn senders(&self, message: &V::Message) -> u64 {
        self.sent.get(message).copied().unwrap_or(0) | self.rules.liars
    }

    pub fn has_sent(&self, voter: Id, message: &V::Message) -> bool {
        self.senders(message) >> voter & 1 == 1
    }

    /// In their order, from that one on, and once for each honest sender.
    pub fn sent_from(&self, first: V::Message) -> impl Iterator<Item = (Id, &V::Message)> + Clone {
        self.sent.range(first..).flat_map(|(message, &senders)| {
            (0..self.rules.voters).filter(move |voter| senders >> voter & 1 == 1).map(move |voter| (voter, message))
        })
    }

    /// More than one value for a slot is a fork.
    pub fn decided(&self) -> &BTreeSet<(Slot, Value)> {
        &self.decided
    }

    pub fn is_decided(&self, slot: Slot) -> bool {
        self.decided.range((slot, Value::MIN)..=(slot, Value::MAX)).next().is_some()
    }

    pub fn executed(&self) -> Slot {
        self.executed
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// A slot that this epoch decides beyond its last is void. The next epoch decides it afresh.
    pub fn deliver(&self, slot: Slot, value: Value) -> Guarded {
        require(self.decided.contains(&(slot, value)), "no quorum has decided that batch")?;
        require(slot <= self.executed || !self.ended, "the epoch has ended before that slot")
    }

    pub fn execute(&mut self, slot: Slot, value: Value, is_last: bool) -> Guarded {
        self.deliver(slot, value)?;
        require(slot <= self.executed + 1, "the slot before it has not run")?;
        (self.executed, self.ended) = (self.executed.max(slot), self.ended || is_last);
        Ok(())
    }

    /// PBFT §4.3. The voter has that state on its disk, whether it ran the slots or fetched a snapshot.
    pub fn checkpoint(&mut self, by: Id, slot: Slot) -> Guarded {
        require(slot <= self.executed, "that slot has not run")?;
        *self.checkpoints.entry(slot).or_default() |= 1 << by;
        Ok(())
    }

    pub fn is_stable(&self, slot: Slot) -> bool {
        let signers = self.checkpoints.get(&slot).copied().unwrap_or(0) | self.rules.liars;
        slot == self.rules.start || signers.count_ones() as usize >= self.rules.quorum
    }
}
