//! PBFT, to be read beside Castro and Liskov's paper (OSDI 1999), whose sections the marks name.

use std::collections::BTreeMap;

use crate::{Epoch, Guarded, Id, NULL, Rules, Slot, Value, View, Vote, Voter, require};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Replica {
    me: Id,
    pub view: View,
    /// False from its VIEW-CHANGE until the NEW-VIEW.
    pub active: bool,
    /// The low watermark, h.
    pub stable: Slot,
    /// The last slot that this view's NEW-VIEW settled, max-s.
    settled: Slot,
    /// In this view.
    pub accepted: BTreeMap<Slot, Value>,
    /// For each slot, from the latest view in which it prepared.
    prepared: BTreeMap<Slot, Vote>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Message {
    PrePrepare(Vote),
    Prepare(Vote),
    Commit(Vote),
    ViewChange(ViewChange),
    NewView(NewView),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ViewChange {
    pub view: View,
    pub stable: Slot,
    /// The set P.
    pub prepared: Vec<Vote>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NewView {
    pub view: View,
    /// min-s.
    pub stable: Slot,
    /// The set O.
    pub proposals: Vec<Vote>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// The primary proposes it, or a backup takes the proposal.
    Accept(Vote),
    Commit(Vote),
    /// Any timer may cause it, at any time.
    ChangeView(View),
    /// The primary opens the view, or a backup enters it. With the set V.
    EnterView(NewView, BTreeMap<Id, ViewChange>),
    Stabilize(Slot),
}

impl Voter for Replica {
    type Step = Step;
    type Message = Message;

    fn new(me: Id, rules: &Rules) -> Self {
        let (accepted, prepared) = Default::default();
        Self { me, view: rules.first_view, active: true, stable: rules.start, settled: rules.start, accepted, prepared }
    }

    fn take(&mut self, step: &Step, epoch: &Epoch<Self>) -> Guarded<Vec<Message>> {
        let rules = &epoch.rules;
        match *step {
            // §4.2
            Step::Accept(vote) => {
                let primary = rules.primary(vote.view);
                require(self.active && vote.view == self.view, "it is not in that view")?;
                require(rules.in_window(self.stable, vote.slot), "the slot is not between the watermarks")?;
                require(vote.slot > self.settled, "the NEW-VIEW has settled that slot")?;
                require(!self.accepted.contains_key(&vote.slot), "it has accepted a batch in that slot")?;
                let proposed = self.me == primary || epoch.has_sent(primary, &Message::PrePrepare(vote));
                require(proposed, "the primary has not proposed that")?;
                Ok(vec![self.accept(vote, rules)])
            }
            // §4.2
            Step::Commit(vote) => {
                let accepted = vote.view == self.view && self.accepted.get(&vote.slot) == Some(&vote.value);
                require(accepted, "it has not accepted that in its present view")?;
                require(is_prepared(vote, epoch), "no quorum has accepted that")?;
                self.prepared.insert(vote.slot, vote);
                Ok(vec![Message::Commit(vote)])
            }
            // §4.4
            Step::ChangeView(view) => {
                require(view > self.view, "a view only goes up")?;
                (self.view, self.active, self.settled) = (view, false, rules.start);
                self.accepted.clear();
                let prepared = self.prepared.values().copied().collect();
                Ok(vec![Message::ViewChange(ViewChange { view, stable: self.stable, prepared })])
            }
            // §4.4
            Step::EnterView(ref new_view, ref changes) => {
                let (view, announcement) = (new_view.view, Message::NewView(new_view.clone()));
                let leads = self.me == rules.primary(view);
                require((view, true) > (self.view, self.active), "it has entered that view, or left it")?;
                require(leads || epoch.has_sent(rules.primary(view), &announcement), "the primary has not sent that")?;
                require(changes.len() >= rules.quorum, "the VIEW-CHANGEs are not a quorum")?;
                let valid = |(&by, change): (&Id, &ViewChange)| change.view == view && is_valid(by, change, epoch);
                require(changes.iter().all(valid), "a VIEW-CHANGE claims what has not happened")?;
                require(*new_view == select(view, changes), "the proposals do not follow from the VIEW-CHANGEs")?;

                (self.view, self.active) = (view, true);
                self.settled = new_view.stable + new_view.proposals.len() as u64;
                self.accepted.clear();
                self.stabilize(new_view.stable);
                // A NEW-VIEW holds every PRE-PREPARE, even for a slot that its sender has freed.
                let stable = self.stable;
                let voted = new_view.proposals.iter().filter(|vote| leads || vote.slot > stable);
                let sent = voted.map(|&vote| self.accept(vote, rules)).chain(leads.then_some(announcement)).collect();
                self.stabilize(stable);
                Ok(sent)
            }
            // §4.3
            Step::Stabilize(slot) => {
                require(epoch.is_stable(slot), "no quorum has signed that checkpoint")?;
                self.stabilize(slot);
                Ok(Vec::new())
            }
        }
    }

    /// §4.2, `committed`.
    fn deciding(message: &Message) -> Option<Vote> {
        if let Message::Commit(vote) = message { Some(*vote) } else { None }
    }
}

impl Replica {
    fn accept(&mut self, vote: Vote, rules: &Rules) -> Message {
        self.accepted.insert(vote.slot, vote.value);
        if self.me == rules.primary(vote.view) { Message::PrePrepare(vote) } else { Message::Prepare(vote) }
    }

    fn stabilize(&mut self, slot: Slot) {
        self.stable = self.stable.max(slot);
        self.accepted = self.accepted.split_off(&(self.stable + 1));
        self.prepared = self.prepared.split_off(&(self.stable + 1));
    }

    /// §5.1. Whether it may answer a read from its state after this slot.
    pub fn read(&self, after: Slot) -> Guarded {
        let prepared = self.prepared.keys().next_back().copied().unwrap_or(self.stable);
        require(after >= prepared, "it has prepared a later slot, which a client may know to be decided")
    }
}

/// §4.2, `prepared`.
pub fn is_prepared(vote: Vote, epoch: &Epoch<Replica>) -> bool {
    let primary = epoch.rules.primary(vote.view);
    let backups = (0..epoch.rules.voters).filter(|&id| id != primary && epoch.has_sent(id, &Message::Prepare(vote)));
    epoch.has_sent(primary, &Message::PrePrepare(vote)) && 1 + backups.count() >= epoch.rules.quorum
}

/// A liar may leave out what it likes, but it cannot make up a certificate.
fn is_valid(by: Id, change: &ViewChange, epoch: &Epoch<Replica>) -> bool {
    let proved = |vote: &Vote| {
        vote.view < change.view && epoch.rules.in_window(change.stable, vote.slot) && is_prepared(*vote, epoch)
    };
    epoch.has_sent(by, &Message::ViewChange(change.clone()))
        && epoch.is_stable(change.stable)
        && change.prepared.iter().all(proved)
}

/// §4.4. From the latest checkpoint to the highest slot that prepared, each gets its latest batch, or an empty one.
pub fn select(view: View, changes: &BTreeMap<Id, ViewChange>) -> NewView {
    let stable = changes.values().map(|change| change.stable).max().unwrap_or(0);
    let prepared = || changes.values().flat_map(|change| &change.prepared);
    let latest = |slot| prepared().filter(|vote| vote.slot == slot).max_by_key(|vote| vote.view);
    let slots = stable + 1..=prepared().map(|vote| vote.slot).max().unwrap_or(0);
    let proposals = slots.map(|slot| Vote { slot, view, value: latest(slot).map_or(NULL, |vote| vote.value) });
    NewView { view, stable, proposals: proposals.collect() }
}
