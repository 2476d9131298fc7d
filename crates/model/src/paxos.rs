//! Multi-Paxos with leases, to be read beside sections 2 and 3 of Lamport's "Paxos Made Simple". A view is a ballot.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Epoch, Guarded, Id, Rules, Slot, Value, View, Vote, Voter, require};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Replica {
    me: Id,
    /// For every slot.
    pub promised: View,
    accepted: BTreeMap<Slot, Vote>,
    pub stable: Slot,
    /// It has granted a lease to the owner of that ballot, and the lease has not run out.
    pub bound: bool,
    /// The ballots whose leaders may still be counting on a grant of its. No guard reads this.
    pub granted: BTreeSet<View>,
    /// While it owns the promised ballot. It is not kept on disk, so a ballot is never used after a restart.
    term: Option<Term>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Term {
    proposed: BTreeMap<Slot, Value>,
    announced: Slot,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Message {
    Promise(Promise),
    Accept(Vote),
    Accepted(Vote),
    Decided(Slot, Value),
    Resigned(View),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Promise {
    pub ballot: View,
    /// Every slot up to here is decided, and it reports nothing of those.
    pub decided: Slot,
    pub accepted: Vec<Vote>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Phase 1b. Any ballot may have been asked for, so phase 1a needs no step.
    Promise {
        ballot: View,
        decided: Slot,
    },
    /// Phase 2a.
    Propose(Vote),
    /// Phase 2b.
    Accept(Vote),
    Announce(Slot, Value),
    Grant(View),
    /// The lease that it granted runs out. The leader's own count of it has run out before.
    Lapse,
    Resign,
    Stabilize(Slot),
}

impl Voter for Replica {
    type Step = Step;
    type Message = Message;

    fn new(me: Id, rules: &Rules) -> Self {
        let (accepted, granted) = Default::default();
        Self { me, promised: 0, accepted, stable: rules.start, bound: false, granted, term: None }
    }

    fn take(&mut self, step: &Step, epoch: &Epoch<Self>) -> Guarded<Vec<Message>> {
        let (rules, leader) = (&epoch.rules, epoch.rules.primary(self.promised));
        let message = match *step {
            Step::Promise { ballot, decided } => {
                require(ballot >= self.promised, "it has promised a higher ballot")?;
                let known = decided >= self.stable && (self.stable + 1..=decided).all(|slot| epoch.is_decided(slot));
                require(known, "those slots are not the decided ones")?;
                let same_leader = rules.primary(ballot) == leader;
                let bound = self.bound && !epoch.has_sent(leader, &Message::Resigned(self.promised));
                let free = !bound || same_leader;
                require(free || is_majority(promises(ballot, epoch), rules), "its lease to another has not run out")?;
                if ballot > self.promised {
                    self.term = (rules.primary(ballot) == self.me).then(Term::default);
                }
                (self.promised, self.bound) = (ballot, bound && same_leader);
                let accepted = self.accepted.range(decided + 1..).map(|(_, vote)| *vote).collect();
                Some(Message::Promise(Promise { ballot, decided, accepted }))
            }
            Step::Propose(vote) => {
                let term = self.term.as_mut().filter(|_| vote.view == self.promised).ok_or("it does not lead")?;
                require(is_safe(vote, epoch), "no majority's promises allow that batch")?;
                let once = *term.proposed.entry(vote.slot).or_insert(vote.value) == vote.value;
                require(once, "it has proposed another batch")?;
                Some(Message::Accept(vote))
            }
            Step::Accept(vote) => {
                require(vote.view == self.promised, "that is not the ballot that it has promised")?;
                require(rules.in_window(self.stable, vote.slot), "the slot is not between the watermarks")?;
                require(epoch.has_sent(leader, &Message::Accept(vote)), "the leader has not proposed that")?;
                self.accepted.insert(vote.slot, vote);
                Some(Message::Accepted(vote))
            }
            Step::Announce(slot, value) => {
                let (term, vote) =
                    (self.term.as_mut().ok_or("it does not lead")?, Vote { slot, view: self.promised, value });
                let acceptors = (0..rules.voters).filter(|&id| epoch.has_sent(id, &Message::Accepted(vote)));
                require(acceptors.count() >= rules.quorum, "no majority has accepted that in its ballot")?;
                term.announced = term.announced.max(slot);
                Some(Message::Decided(slot, value))
            }
            Step::Grant(ballot) => {
                require(ballot == self.promised, "that is not the ballot that it has promised")?;
                self.bound = true;
                self.granted.insert(ballot);
                None
            }
            Step::Lapse => {
                self.bound = false;
                self.granted.clear();
                None
            }
            Step::Resign => {
                self.term.take().ok_or("it does not lead")?;
                Some(Message::Resigned(self.promised))
            }
            Step::Stabilize(slot) => {
                require(epoch.is_stable(slot), "no majority has signed that checkpoint")?;
                self.stable = self.stable.max(slot);
                self.accepted = self.accepted.split_off(&(self.stable + 1));
                None
            }
        };
        Ok(Vec::from_iter(message))
    }

    fn restart(&mut self) {
        self.term = None;
    }

    fn deciding(message: &Message) -> Option<Vote> {
        if let Message::Accepted(vote) = message { Some(*vote) } else { None }
    }
}

impl Replica {
    /// Whether its state after this slot holds all that was announced, in its ballot or an earlier one.
    pub fn read(&self, after: Slot, epoch: &Epoch<Self>) -> Guarded {
        let term = self.term.as_ref().ok_or("it does not lead")?;
        let covered = |it: &Promise| it.decided <= after && it.accepted.iter().all(|vote| vote.slot <= after);
        let recovered = promises(self.promised, epoch).filter(|(_, promise)| covered(promise));
        require(is_majority(recovered, &epoch.rules), "an earlier ballot may have decided a later slot")?;
        require(after >= term.announced, "it has announced a later slot")
    }

    /// What a lease is for.
    pub fn is_unrivalled(&self, epoch: &Epoch<Self>) -> Guarded {
        let later = promises_from(self.promised + 1, epoch);
        let won = later.clone().any(|(_, rival)| is_majority(promises(rival.ballot, epoch), &epoch.rules));
        require(!won, "a later ballot has a majority")
    }
}

fn promises_from(ballot: View, epoch: &Epoch<Replica>) -> impl Iterator<Item = (Id, &Promise)> + Clone {
    let sent = epoch.sent_from(Message::Promise(Promise { ballot, ..Promise::default() }));
    sent.map_while(|(by, message)| if let Message::Promise(promise) = message { Some((by, promise)) } else { None })
}

fn promises(ballot: View, epoch: &Epoch<Replica>) -> impl Iterator<Item = (Id, &Promise)> + Clone {
    promises_from(ballot, epoch).take_while(move |(_, promise)| promise.ballot == ballot)
}

fn is_majority<'a>(promises: impl Iterator<Item = (Id, &'a Promise)>, rules: &Rules) -> bool {
    BTreeSet::from_iter(promises.map(|(by, _)| by)).len() >= rules.quorum
}

/// P2c. In some majority's promises, nothing is accepted in this slot, or the latest that is has this value.
fn is_safe(vote: Vote, epoch: &Epoch<Replica>) -> bool {
    let open = promises(vote.view, epoch).filter(|(_, promise)| promise.decided < vote.slot);
    let reported = |promise: &Promise| promise.accepted.iter().find(|it| it.slot == vote.slot).copied();
    let alike = open.clone().filter_map(|(_, promise)| reported(promise)).filter(|it| it.value == vote.value);
    let latest = alike.map(|it| it.view).max();
    is_majority(open.filter(|(_, promise)| reported(promise).map(|it| it.view) <= latest), &epoch.rules)
}
