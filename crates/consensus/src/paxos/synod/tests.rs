//! stateright tries every order of events on the shipped single-decree Paxos.
//!
//! A message stays on the network once it is sent, so it may arrive late, twice, or never.
//! Two proposers own the ballots in turn: the third is the first one's again, after a restart.

use std::collections::{BTreeMap, BTreeSet};

use quorate_types::ReplicaId;
use stateright::{Checker, HasDiscoveries, Model, Property};

use crate::paxos::synod::{Acceptor, Ballot, Learner, Promise, Proposal, Proposer, next_ballot};
use quorate_types::View;

const ACCEPTORS: usize = 3;
const MAJORITY: usize = 2;
const BALLOTS: [Ballot; 3] = [View(1), View(2), View(3)];

/// Each ballot's proposer wants its own number chosen, so every attempt competes with every other.
type Value = Ballot;

struct Synod {
    /// This must break the protocol.
    answers_before_sync: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Answer {
    Promise(Promise<Value>),
    Accepted(Proposal<Value>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Host {
    memory: Acceptor<Value>,
    disk: Acceptor<Value>,
    awaiting_sync: Option<Answer>,
    sent: BTreeSet<Answer>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct State {
    /// Sorted, since acceptors are interchangeable.
    hosts: [Host; ACCEPTORS],
    accepts: BTreeMap<Ballot, Proposal<Value>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Prepare(usize, Ballot),
    Accept(usize, Proposal<Value>),
    Sync(usize),
    Restart(usize),
    /// One step, since nobody can see what a proposer has heard until it proposes. The bits pick the promises.
    Propose(Ballot, u32),
}

impl State {
    fn answers(&self) -> impl Iterator<Item = (ReplicaId, Answer)> {
        (0..).zip(&self.hosts).flat_map(|(id, host)| host.sent.iter().map(move |&answer| (id, answer)))
    }

    fn promises(&self, wanted: impl Fn(Ballot) -> bool) -> impl Iterator<Item = (ReplicaId, Promise<Value>)> {
        self.answers().filter_map(move |(by, answer)| match answer {
            Answer::Promise(promise) if wanted(promise.ballot) => Some((by, promise)),
            _ => None,
        })
    }

    fn chosen(&self) -> BTreeSet<Value> {
        let mut learner = Learner::new(MAJORITY);
        let learn =
            |(by, answer)| if let Answer::Accepted(proposal) = answer { learner.accepted(by, proposal) } else { None };
        self.answers().filter_map(learn).collect()
    }

    fn proposal(&self, ballot: Ballot, picked: u32) -> Option<Proposal<Value>> {
        let mut proposer = Proposer::new(ballot, MAJORITY);
        let heard = self.promises(|at| at == ballot).enumerate().filter(|(place, _)| picked >> place & 1 == 1);
        for (by, promise) in self.promises(|at| at != ballot).chain(heard.map(|(_, promise)| promise)) {
            proposer.promised(by, promise);
            proposer.promised(by, promise);
        }
        let proposal = proposer.propose(ballot)?;
        self.promises(|_| true).for_each(|(by, promise)| proposer.promised(by, promise));
        assert_eq!(proposer.propose(View::FIRST), Some(proposal), "a late promise changed a proposal");
        Some(proposal)
    }
}

impl Synod {
    fn answer(&self, host: &mut Host, answer: Answer) {
        if self.answers_before_sync || host.memory == host.disk {
            host.sent.insert(answer);
        } else {
            host.awaiting_sync = Some(answer);
        }
    }
}

impl Model for Synod {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        vec![State::default()]
    }

    fn actions(&self, state: &State, steps: &mut Vec<Step>) {
        for (at, host) in state.hosts.iter().enumerate() {
            steps.extend([Step::Sync(at), Step::Restart(at)]);
            if host.awaiting_sync.is_none() {
                steps.extend(BALLOTS.map(|ballot| Step::Prepare(at, ballot)));
                steps.extend(state.accepts.values().map(|&proposal| Step::Accept(at, proposal)));
            }
        }
        for ballot in BALLOTS.into_iter().filter(|ballot| !state.accepts.contains_key(ballot)) {
            steps.extend(
                (1..1 << state.promises(|at| at == ballot).count()).map(|picked| Step::Propose(ballot, picked)),
            );
        }
    }

    fn next_state(&self, before: &State, step: Step) -> Option<State> {
        let mut state = before.clone();
        match step {
            Step::Prepare(at, ballot) => {
                let promise = state.hosts[at].memory.prepare(ballot)?;
                self.answer(&mut state.hosts[at], Answer::Promise(promise));
            }
            Step::Accept(at, proposal) => {
                state.hosts[at].memory.accept(proposal).then_some(())?;
                self.answer(&mut state.hosts[at], Answer::Accepted(proposal));
            }
            Step::Sync(at) => {
                let host = &mut state.hosts[at];
                host.disk = host.memory;
                host.sent.extend(host.awaiting_sync.take());
            }
            Step::Restart(at) => {
                let host = &mut state.hosts[at];
                (host.memory, host.awaiting_sync) = (host.disk, None);
            }
            Step::Propose(ballot, picked) => drop(state.accepts.insert(ballot, before.proposal(ballot, picked)?)),
        }
        state.hosts.sort();
        (state != *before).then_some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("at most one value is chosen", |_, state: &State| state.chosen().len() <= 1),
            Property::always("a chosen value was proposed", |_, state: &State| {
                state.chosen().iter().all(|value| state.accepts.get(value).is_some_and(|own| own.value == *value))
            }),
            Property::sometimes("a value is chosen", |_, state: &State| !state.chosen().is_empty()),
            Property::sometimes("a proposer adopts another's value", |_, state: &State| {
                state.accepts.values().any(|proposal| proposal.value != proposal.ballot)
            }),
        ]
    }
}

fn explore(synod: Synod) -> impl Checker<Synod> {
    synod.checker().finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join()
}

#[test]
fn no_order_of_messages_and_restarts_chooses_two_values() {
    let checker = explore(Synod { answers_before_sync: false });
    checker.assert_properties();
    println!("{} distinct states", checker.unique_state_count());
}

#[test]
fn the_model_finds_the_fork_when_acceptors_answer_before_they_sync() {
    explore(Synod { answers_before_sync: true }).assert_any_discovery("at most one value is chosen");
}

#[test]
fn ballots_rise_and_no_two_proposers_share_one() {
    for (seen, proposers) in (0..40).flat_map(|seen| (1..8).map(move |proposers| (seen, proposers))) {
        let ballots: BTreeSet<_> =
            (0..proposers).map(|proposer| next_ballot(View(seen), proposer, proposers).0).collect();
        assert_eq!(ballots, (seen + 1..=seen + proposers).collect());
        assert!((0..proposers).all(|proposer| next_ballot(View(seen), proposer, proposers).0 % proposers == proposer));
    }
}

#[test]
fn a_proposer_needs_a_majority_of_its_own_ballot_and_adopts_the_latest_value() {
    let (mut proposer, own) = (Proposer::new(View(5), 2), 0);
    let promise =
        |ballot, at, value| Promise { ballot: View(ballot), accepted: Some(Proposal { ballot: View(at), value }) };
    proposer.promised(0, promise(5, 3, 30));
    proposer.promised(1, promise(6, 4, 40));
    assert_eq!(proposer.propose(own), None);
    proposer.promised(2, promise(5, 2, 20));
    assert_eq!(proposer.propose(own), Some(Proposal { ballot: View(5), value: 30 }));
}
