//! Unless a test says otherwise there are three voters, and voter b mod 3 owns ballot b. A lease lasts 500 ms.

mod acceptor;
mod election;
mod leader;

use quorate_types::membership::Mode;
use quorate_types::message::Vote;
use quorate_types::{Height, ReplicaId, Resignation, View};

use super::synod::Proposal;
use super::{Message, Promises, Renewal};
use crate::testing::{Script, batch, vote};

fn voter(me: ReplicaId) -> Script {
    Script::new(Mode::Paxos, 3, me)
}

/// Voter 0, which voter 1 has promised ballot 3 and reported these to. With its effects as it took office.
fn elected(mut voter: Script, decided: u64, accepted: &[Vote]) -> (Script, String) {
    (0..2).for_each(|from| drop(voter.support(from, 0)));
    voter.promise(0, 3, 0, &[]);
    let effects = voter.promise(1, 3, decided, accepted);
    (voter, effects)
}

fn leader() -> Script {
    elected(voter(0), 0, &[]).0
}

impl Script {
    fn say(&mut self, from: ReplicaId, message: Message) -> String {
        self.receive(from, crate::Message::Paxos(message))
    }

    fn say_as_owner(&mut self, ballot: u64, message: Message) -> String {
        self.say(self.members.primary(View(ballot)), message)
    }

    fn ask(&mut self, ballot: u64) -> String {
        self.say_as_owner(ballot, Message::Prepare(View(ballot)))
    }

    fn accept(&mut self, ballot: u64, slot: u64, name: char) -> String {
        self.say_as_owner(ballot, Message::Accept { ballot: View(ballot), slot: Height(slot), batch: batch(name) })
    }

    fn heartbeat(&mut self, ballot: u64) -> String {
        self.say_as_owner(ballot, Message::Heartbeat(View(ballot), Renewal { round: 1, sent: 0 }))
    }

    fn resigned(&mut self, ballot: u64, why: Resignation, successor: Option<ReplicaId>) -> String {
        self.say_as_owner(ballot, Message::Resigned { ballot: View(ballot), why, successor })
    }

    fn support(&mut self, from: ReplicaId, promised: u64) -> String {
        self.say(from, Message::Support { promised: View(promised) })
    }

    fn promise(&mut self, from: ReplicaId, ballot: u64, decided: u64, accepted: &[Vote]) -> String {
        let accepted = accepted.iter().map(|it| (it.slot, Proposal { ballot: it.view, value: it.digest })).collect();
        let promise = Promises { ballot: View(ballot), decided: Height(decided), accepted, clock: self.now.wall };
        self.say(from, Message::Promise(promise))
    }

    fn accepted(&mut self, from: ReplicaId, vote: Vote) -> String {
        self.say(from, Message::Accepted(vote.slot, Proposal { ballot: vote.view, value: vote.digest }))
    }

    /// Of its latest heartbeat.
    fn grant(&mut self, from: ReplicaId, delivered: u64) -> String {
        let heartbeat = |sent: &_| match *sent {
            crate::Message::Paxos(Message::Heartbeat(ballot, renewal)) => Some((ballot, renewal)),
            _ => None,
        };
        let (ballot, renewal) = self.sent.iter().rev().find_map(heartbeat).unwrap();
        self.say(from, Message::Grant { ballot, renewal, delivered: Height(delivered), clock: self.now.wall })
    }

    /// The first tick with these words in its effects, and those effects.
    fn tick_until(&mut self, words: &str, mut before_each: impl FnMut(&mut Self)) -> Option<(usize, String)> {
        (1..99).find_map(|tick| {
            before_each(self);
            Some((tick, self.tick())).filter(|(_, effects)| effects.contains(words))
        })
    }

    fn is_led(&self) -> bool {
        self.core.leadership().active
    }
}
