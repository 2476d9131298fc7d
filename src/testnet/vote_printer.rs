//! Has a testnet's replica print each vote just before it sends it, since the relay sees only ciphertext.

use std::io::Write;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_replica::{Action, Input, Node, Replica};
use quorate_sim::check::CastVote;
use quorate_types::{Now, ReplicaId, codec};

/// A variable and not a flag, so that a release which lacks it still starts.
pub const PRINT_VOTES: &str = "QUORATE_TESTNET_VOTES";

#[derive(BorshSerialize, BorshDeserialize)]
pub struct SentVote {
    pub vote: CastVote,
    pub to: Vec<ReplicaId>,
}

pub struct VotePrinter(pub Box<dyn Node>);

impl Node for VotePrinter {
    fn handle(&mut self, input: Input, now: Now) {
        self.0.handle(input, now);
    }

    fn finish_turn(&mut self, now: Now) -> Vec<Action> {
        let (actions, me, mut printed) = (self.0.finish_turn(now), self.replica().signer().id(), Vec::new());
        for action in &actions {
            if let Action::Send(to, message) = action {
                let own = CastVote::all_in(me, message).into_iter().filter(|vote| vote.voter == me);
                printed.extend(own.flat_map(|vote| codec::encode(&SentVote { vote, to: to.clone() })));
            }
        }
        // If the runner has gone, this replica is about to stop.
        let _ = std::io::stdout().write_all(&printed).and_then(|()| std::io::stdout().flush());
        actions
    }

    fn replica(&self) -> &Replica {
        self.0.replica()
    }
}
