//! One core under a script. Its effects come back as a line of text, such as `store accepted 0/1; all PREPARE 0/1 a`.
//!
//! There `0/1` is view 0 and slot 1, and a letter is a batch.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use quorate_types::crypto::{Certificate, Digest, Signed, Signer, Statement, Verified};
use quorate_types::membership::{Genesis, Membership, Mode, Rules};
use quorate_types::message::{Batch, BatchBuilder, Checkpoint, Operations, Request, Vote};
use quorate_types::testing::{genesis, key};
use quorate_types::{Height, Now, ReplicaId, Timestamp, View, codec};

use crate::paxos::PaxosRecord;
use crate::pbft::PbftRecord;
use crate::{Consensus, Effect, Message, PendingWork, Reads, Record, To, Tuning, paxos, pbft};

pub const START: Timestamp = Timestamp(100_000);
const TICK: u64 = 100;

/// The checkpoint interval is 4, so the window is 12.
pub fn members(mode: Mode, voters: usize) -> Arc<Membership> {
    let rules = Rules { checkpoint_interval: 4, ..Rules::for_voters(voters) };
    Arc::new(Membership::new(Genesis { mode, rules, ..genesis(voters) }).unwrap())
}

pub fn request(number: u8, bytes: usize) -> Request {
    Request::sign(
        Digest::default(),
        &key("client", 0),
        [number; 16],
        START,
        Operations::one(1, &vec![0; bytes]).unwrap(),
    )
}

pub fn batch_of(requests: &[Request], time: Timestamp) -> Batch {
    let mut builder = BatchBuilder::default();
    assert!(requests.iter().all(|request| builder.add(request)));
    builder.build(0, time)
}

/// From `a` to `d`.
pub fn batch(name: char) -> Batch {
    static BATCHES: LazyLock<Vec<Batch>> =
        LazyLock::new(|| (0..4).map(|it| batch_of(&[request(it, 0)], START)).collect());
    BATCHES[name as usize - 'a' as usize].clone()
}

pub fn vote(view: u64, slot: u64, name: char) -> Vote {
    Vote { view: View(view), slot: Height(slot), digest: batch(name).digest() }
}

pub struct Script {
    pub members: Arc<Membership>,
    pub me: ReplicaId,
    pub core: Box<dyn Consensus>,
    pub tuning: Tuning,
    pub now: Now,
    pub pending: PendingWork,
    /// All that it has sent, the latest last.
    pub sent: Vec<Message>,
    disk: BTreeMap<Vec<u8>, Record>,
}

impl Script {
    pub fn new(mode: Mode, voters: usize, me: ReplicaId) -> Self {
        let (members, tuning) = (members(mode, voters), Tuning { pipeline: 2, reads: Reads::Lease });
        let (core, now) = (crate::learner(&members, Height::ZERO), Now { wall: START, steady: 0 });
        let (pending, sent, disk) = Default::default();
        let mut script = Self { members, me, core, tuning, now, pending, sent, disk };
        script.restart();
        script
    }

    pub fn restart(&mut self) -> String {
        let (signer, records) = (self.signer(self.me), self.disk.values().cloned().collect());
        let restored = crate::restore(self.members.clone(), signer, self.tuning, Height::ZERO, records);
        self.core = restored;
        self.effects()
    }

    fn signer(&self, id: ReplicaId) -> Signer {
        Signer::new(&self.members, id, key("replica", id.into()))
    }

    pub fn sign<T: Statement>(&self, by: ReplicaId, body: T) -> Signed<T> {
        self.signer(by).sign(body)
    }

    pub fn certificate<T: Statement + Clone + PartialEq>(&self, by: &[ReplicaId], body: T) -> Certificate<T> {
        let votes = Vec::from_iter(by.iter().map(|&id| self.sign(id, body.clone())));
        Certificate::gather(self.members.epoch(), &body, &votes, by.len()).unwrap()
    }

    pub fn checkpoint(&self, height: u64) -> Certificate<Checkpoint> {
        let any: Checkpoint = borsh::BorshDeserialize::deserialize(&mut &[0; 256][..]).unwrap();
        self.certificate(&[0, 1, 2], Checkpoint { height: Height(height), ..any })
    }

    pub fn stabilize(&mut self, height: u64) -> String {
        let checkpoint = self.checkpoint(height);
        self.call(|core| core.stabilize(checkpoint))
    }

    pub fn skip_to(&mut self, height: u64) -> String {
        self.call(|core| core.skip_to(Height(height)))
    }

    pub fn propose(&mut self, name: char) -> String {
        self.call(|core| core.propose(batch(name)))
    }

    pub fn can_propose(&self) -> bool {
        self.core.can_propose(self.now)
    }

    /// The letters of the batches that it now delivers.
    pub fn deliver(&mut self) -> String {
        let could = self.core.can_deliver();
        let delivered = std::iter::from_fn(|| self.core.next_decided()).take(99);
        let names = String::from_iter(delivered.map(|decided| name(decided.batch.digest())));
        assert_eq!(could, !names.is_empty());
        names
    }

    pub fn missing(&self) -> String {
        join(self.core.missing_bodies().into_iter().map(|(slot, digest)| format!("{slot} {}", name(digest))))
    }

    pub fn receive(&mut self, from: ReplicaId, message: Message) -> String {
        let (now, message) = (self.now, codec::decode(&codec::encode(&message)).unwrap());
        self.call(|core| core.receive(from, Verified::own(message), now))
    }

    pub fn wait(&mut self, millis: u64) {
        self.now = Now { wall: self.now.wall + millis, steady: self.now.steady + millis };
    }

    pub fn tick(&mut self) -> String {
        self.wait(TICK);
        let (pending, now) = (self.pending, self.now);
        self.call(|core| core.tick(pending, now))
    }

    pub fn call(&mut self, call: impl FnOnce(&mut dyn Consensus)) -> String {
        call(&mut *self.core);
        self.effects()
    }

    fn effects(&mut self) -> String {
        let effects = Vec::from_iter(std::iter::from_fn(|| self.core.poll()).take(999));
        let words = join(effects.iter().filter_map(in_words));
        for effect in effects {
            match effect {
                Effect::Persist(record) => {
                    self.disk.insert(record.key(), record.clone());
                    self.disk.retain(|key, _| !record.frees().iter().any(|range| range.contains(key)));
                }
                Effect::Send(_, message) => self.sent.push(message),
                Effect::Accuse(_) | Effect::Note(_) => {}
            }
        }
        words
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(parts).join("; ")
}

fn name(digest: Digest) -> char {
    ('a'..='d').find(|&name| batch(name).digest() == digest).unwrap_or(if digest == Batch::null().digest() {
        '-'
    } else {
        '?'
    })
}

fn voted(vote: &impl AsRef<Vote>) -> String {
    let Vote { view, slot, digest } = vote.as_ref();
    format!("{view}/{slot} {}", name(*digest))
}

/// PBFT's status goes out at every tick, and is left out.
fn in_words(effect: &Effect) -> Option<String> {
    Some(match effect {
        Effect::Persist(record) => format!("store {}", stored(record)),
        Effect::Send(to, message) => {
            let to = if let To::One(id) = to {
                id.to_string()
            } else {
                if *to == To::Others { "others" } else { "all" }.into()
            };
            match message {
                Message::Pbft(message) => format!("{to} {}", of_pbft(message)?),
                Message::Paxos(message) => format!("{to} {}", of_paxos(message)),
            }
        }
        Effect::Accuse(evidence) => format!("accuse {}", evidence.charge().0),
        Effect::Note(event) => {
            format!("{event:?}").replace(['{', '}', ':', ','], "").split_whitespace().collect::<Vec<_>>().join(" ")
        }
    })
}

fn stored(record: &Record) -> String {
    match record {
        Record::Body { batch, .. } => name(batch.digest()).into(),
        Record::Stable(stable) => format!("stable {}", stable.body.height),
        Record::Pbft(PbftRecord::Accepted(proposal)) => format!("accepted {}", voted(&proposal.body)),
        Record::Pbft(PbftRecord::Prepared(prepared)) => format!("prepared {}", voted(&prepared.proposal.body)),
        Record::Pbft(PbftRecord::ViewChange { own, .. }) => format!("view change {}", own.body.view),
        Record::Pbft(PbftRecord::NewView(new)) => format!("new view {}", new.body.view),
        Record::Paxos(PaxosRecord::Promised(ballot)) => format!("promised {ballot}"),
        Record::Paxos(PaxosRecord::Accepted(slot, it)) => format!("accepted {}/{slot} {}", it.ballot, name(it.value)),
        other => panic!("no core stores {other:?}"),
    }
}

fn of_pbft(message: &pbft::Message) -> Option<String> {
    use pbft::Message::*;
    let listed = |votes: Vec<String>| format!("[{}]", votes.join(", "));
    Some(match message {
        PrePrepare(proposal, _) => format!("PRE-PREPARE {}", voted(&proposal.body)),
        Prepare(prepare) => format!("PREPARE {}", voted(&prepare.body)),
        Commit(commit) => format!("COMMIT {}", voted(&commit.body)),
        Decided(commits) => format!("decided {}", voted(&commits.body)),
        Complaints(all) => format!("complaints by {:?}", Vec::from_iter(all.iter().map(|it| it.signer))),
        ViewChange(change) => {
            let prepared = change.body.prepared.iter().map(|it| voted(&it.proposal.body)).collect();
            format!("VIEW-CHANGE {} {}", change.body.view, listed(prepared))
        }
        NewView(new) => {
            format!(
                "NEW-VIEW {} {}",
                new.body.view,
                listed(new.body.proposals.iter().map(|it| voted(&it.body)).collect())
            )
        }
        Echo(sent) => format!("echo {sent}"),
        Status(_) => return None,
    })
}

fn of_paxos(message: &paxos::Message) -> String {
    use paxos::Message::*;
    match message {
        Probe { .. } => "Probe".into(),
        Support { promised } => format!("Support {promised}"),
        Prepare(ballot) => format!("Prepare {ballot}"),
        Promise(it) => {
            let accepted = it.accepted.iter().map(|(slot, at)| format!("{}/{slot} {}", at.ballot, name(at.value)));
            format!("Promise {} after {} [{}]", it.ballot, it.decided, Vec::from_iter(accepted).join(", "))
        }
        Accept { ballot, slot, batch } => format!("Accept {ballot}/{slot} {}", name(batch.digest())),
        Accepted(slot, it) => format!("Accepted {}/{slot} {}", it.ballot, name(it.value)),
        Decided(slot, digest) => format!("Decided {slot} {}", name(*digest)),
        Refused { promised } => format!("Refused {promised}"),
        Heartbeat(_, renewal) => format!("Heartbeat {}", renewal.round),
        Grant { ballot, .. } => format!("Grant {ballot}"),
        Resigned { why, successor, .. } => format!("Resigned {why:?} to {successor:?}"),
    }
}
