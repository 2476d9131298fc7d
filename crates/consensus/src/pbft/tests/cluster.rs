//! Four cores, joined by a queue. Every message passes the real verifier, and every record is synced at once.

use quorate_types::Timestamp;
use quorate_types::crypto::verify_singly;
use quorate_types::message::{BatchBuilder, Evidence, PrePrepare, Vote};
use quorate_types::testing::{genesis, key};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Record;
use crate::pbft::*;

const VOTERS: ReplicaId = 4;

struct Cluster {
    members: Arc<Membership>,
    cores: Vec<Pbft>,
    disks: Vec<Vec<Record>>,
    /// Each with its sender and its receiver.
    in_flight: VecDeque<(ReplicaId, ReplicaId, Message)>,
    delivered: Vec<BTreeMap<Height, Digest>>,
    evidence: Vec<Evidence>,
}

fn batch(proposer: ReplicaId, number: u64) -> Batch {
    BatchBuilder::default().build(proposer, Timestamp(number + 1))
}

impl Cluster {
    fn new() -> Self {
        let members = Arc::new(Membership::new(genesis(VOTERS.into())).unwrap());
        let (cores, in_flight, evidence) = Default::default();
        let (disks, delivered) = (vec![Vec::new(); VOTERS.into()], vec![BTreeMap::new(); VOTERS.into()]);
        let mut cluster = Self { members, cores, disks, in_flight, delivered, evidence };
        cluster.cores = (0..VOTERS).map(|id| cluster.restored(id)).collect();
        cluster
    }

    fn signer(&self, id: ReplicaId) -> Signer {
        Signer::new(&self.members, id, key("replica", id.into()))
    }

    fn restored(&self, id: ReplicaId) -> Pbft {
        let records = self.disks[usize::from(id)].clone();
        let watermarks = Watermarks::restore(&self.members, Height::ZERO, &records);
        Pbft::restore(self.members.clone(), self.signer(id), 4, watermarks, records)
    }

    fn restart(&mut self, id: ReplicaId) {
        let restored = self.restored(id);
        self.at(id, |core| *core = restored);
    }

    /// Calls one core, and carries out its effects.
    fn at(&mut self, id: ReplicaId, call: impl FnOnce(&mut Pbft)) {
        let index = usize::from(id);
        call(&mut self.cores[index]);
        while let Some(effect) = self.cores[index].poll() {
            match effect {
                Effect::Persist(record) => self.disks[index].push(record),
                Effect::Send(to, crate::Message::Pbft(message)) => {
                    let reaches =
                        |&peer: &_| to == To::Everyone || to == To::One(peer) || (to == To::Others && peer != id);
                    self.in_flight.extend((0..VOTERS).filter(reaches).map(|peer| (id, peer, message.clone())));
                }
                Effect::Accuse(evidence) => self.evidence.push(evidence),
                Effect::Send(..) | Effect::Note(_) => {}
            }
        }
        while let Some(decided) = self.cores[index].next_decided() {
            let digest = decided.batch.digest();
            let earlier = self.delivered.iter().filter_map(|slots| slots.get(&decided.slot));
            assert!(earlier.into_iter().all(|earlier| *earlier == digest), "two batches in slot {}", decided.slot);
            self.delivered[index].insert(decided.slot, digest);
        }
    }

    fn receive(&mut self, from: ReplicaId, to: ReplicaId, message: Message) {
        let message = verify_singly(&self.members, crate::Message::Pbft(message)).unwrap();
        self.at(to, |core| core.receive(from, message, Now::default()));
    }

    /// Until nothing is in flight. What `passes` refuses, by its receiver, is lost.
    fn run(&mut self, passes: impl Fn(ReplicaId, &Message) -> bool) {
        while let Some((from, to, message)) = self.in_flight.pop_front() {
            if passes(to, &message) {
                self.receive(from, to, message);
            }
        }
    }

    fn pre_prepare(&self, slot: Height, batch: Batch) -> Message {
        let vote = Vote { view: self.members.first_view(), slot, digest: batch.digest() };
        Message::PrePrepare(self.signer(0).sign(PrePrepare(vote)), batch)
    }

    fn complain(&mut self, ids: &[ReplicaId]) {
        ids.iter().for_each(|&id| self.at(id, |core| core.complain(Grievance::Silence)));
    }

    fn delivered_counts(&self) -> Vec<usize> {
        self.delivered.iter().map(BTreeMap::len).collect()
    }

    /// Every voter prepares a batch in slot 1, and only voter 0 learns that it is decided.
    fn decided_at_one() -> Self {
        let mut cluster = Self::new();
        cluster.at(0, |core| core.propose(batch(0, 0)));
        cluster.run(|to, message| to == 0 || !matches!(message, Message::Commit(_)));
        assert_eq!(cluster.delivered_counts(), [1, 0, 0, 0]);
        cluster
    }
}

#[test]
fn a_quorum_decides_and_one_fewer_does_not() {
    for (reachable, expected) in [(4, [1, 1, 1, 1]), (3, [1, 1, 1, 0]), (2, [0; 4])] {
        let mut cluster = Cluster::new();
        cluster.at(0, |core| core.propose(batch(0, 0)));
        cluster.run(|to, _| to < reachable);
        assert_eq!(cluster.delivered_counts(), expected);
    }
}

#[test]
fn a_record_goes_ahead_of_each_vote() {
    let mut cluster = Cluster::new();
    cluster.at(0, |core| core.propose(batch(0, 0)));
    let mut order = Vec::new();
    while let Some((from, to, message)) = cluster.in_flight.pop_front() {
        let message = verify_singly(&cluster.members, crate::Message::Pbft(message)).unwrap();
        cluster.at(to, |core| {
            core.receive(from, message, Now::default());
            order.extend(core.effects.iter().filter(|_| to == 1).filter_map(|effect| match effect {
                Effect::Persist(Record::Pbft(PbftRecord::Accepted(_))) => Some("accepted"),
                Effect::Persist(Record::Pbft(PbftRecord::Prepared(_))) => Some("prepared"),
                Effect::Send(_, crate::Message::Pbft(Message::Prepare(_))) => Some("PREPARE"),
                Effect::Send(_, crate::Message::Pbft(Message::Commit(_))) => Some("COMMIT"),
                _ => None,
            }));
        });
    }
    assert_eq!(order, ["accepted", "PREPARE", "prepared", "COMMIT"]);
}

#[test]
fn a_second_pre_prepare_gets_no_vote_and_is_evidence_even_after_a_restart() {
    for restarts in [false, true] {
        let mut cluster = Cluster::new();
        cluster.receive(0, 1, cluster.pre_prepare(Height(1), batch(0, 0)));
        if restarts {
            cluster.restart(1);
        }
        cluster.in_flight.clear();
        cluster.receive(0, 1, cluster.pre_prepare(Height(1), batch(0, 1)));
        assert!(cluster.in_flight.is_empty());
        assert!(matches!(cluster.evidence[..], [Evidence::PrePrepares(_)]));
    }
}

#[test]
fn only_a_slot_between_the_watermarks_gets_a_vote() {
    let high = Cluster::new().members.window();
    for (slot, votes) in [(0, false), (high, true), (high + 1, false)] {
        let mut cluster = Cluster::new();
        cluster.receive(0, 1, cluster.pre_prepare(Height(slot), batch(0, 0)));
        assert_eq!(!cluster.in_flight.is_empty(), votes, "slot {slot}");
    }
}

#[test]
fn it_takes_f_plus_1_complaints_to_change_the_view() {
    let mut cluster = Cluster::new();
    for (complainer, leader) in [(3, 0), (2, 1)] {
        cluster.complain(&[complainer]);
        cluster.run(|_, _| true);
        assert!(cluster.cores.iter().all(|core| core.active && core.primary() == leader));
    }
}

#[test]
fn a_batch_that_one_voter_delivered_survives_restarts_and_a_view_change() {
    let mut cluster = Cluster::decided_at_one();
    (1..VOTERS).for_each(|id| cluster.restart(id));
    cluster.in_flight.clear();
    cluster.complain(&[2, 3]);
    cluster.run(|to, _| to != 0);
    (1..VOTERS).for_each(|id| cluster.at(id, |core| assert!(core.offer_body(Height(1), batch(0, 0)))));
    assert_eq!(cluster.delivered_counts(), [1; 4]);
}

#[test]
fn a_new_view_that_drops_a_prepared_batch_is_refused() {
    let mut cluster = Cluster::decided_at_one();
    cluster.complain(&[2, 3]);
    cluster.run(|_, message| !matches!(message, Message::NewView(_)));
    let honest = cluster.cores[1].new_view.clone().unwrap();
    let forged = cluster.signer(1).sign(NewView { proposals: Vec::new(), ..honest.body.clone() });
    for (new_view, enters) in [(forged, false), (honest, true)] {
        cluster.receive(1, 2, Message::NewView(new_view));
        assert_eq!(cluster.cores[2].active, enters);
    }
}

#[test]
fn a_voter_that_has_left_a_view_stays_out_of_it_after_a_restart() {
    let mut cluster = Cluster::new();
    cluster.complain(&[2, 3]);
    cluster.run(|_, message| matches!(message, Message::Complaints(_)));
    cluster.restart(2);
    cluster.in_flight.clear();
    cluster.receive(0, 2, cluster.pre_prepare(Height(1), batch(0, 0)));
    assert!(cluster.in_flight.is_empty());
}

/// `Cluster::at` checks each delivery against every other.
#[test]
fn no_order_of_messages_restarts_and_view_changes_gives_a_slot_two_batches() {
    let (mut deliveries, mut new_views) = (0, 0);
    for seed in 0..40 {
        let (mut cluster, mut rng) = (Cluster::new(), ChaCha8Rng::seed_from_u64(seed));
        for number in 0..600 {
            let id = rng.random_range(0..VOTERS);
            match rng.random_range(0..100) {
                0 => cluster.restart(id),
                1..3 => cluster.complain(&[id]),
                3..10 if cluster.cores[usize::from(id)].has_room() => {
                    cluster.at(id, |core| core.propose(batch(id, number)))
                }
                _ => {
                    let next = rng.random_range(0..=cluster.in_flight.len().min(8));
                    if let Some((from, to, message)) =
                        cluster.in_flight.remove(next).filter(|_| rng.random_ratio(19, 20))
                    {
                        cluster.receive(from, to, message);
                    }
                }
            }
        }
        assert!(cluster.evidence.is_empty(), "an honest voter signed twice under seed {seed}");
        deliveries += cluster.delivered_counts().iter().sum::<usize>();
        new_views += cluster.cores.iter().filter(|core| core.new_view.is_some()).count();
    }
    assert!(deliveries >= 100 && new_views >= 40, "{deliveries} deliveries and {new_views} new views");
}
