//! Replicas that misbehave on purpose, for the simulator and for testnets.
//!
//! Each wraps an honest replica, sees its inputs and rewrites its actions. It holds only its own
//! key, and is as pure as the replica, so a seed repeats it.

mod amnesia;
mod bad_shard;
mod bad_snapshot;
mod censor;
mod collude;
mod double_vote;
mod equivocate;
mod false_checkpoint;
mod flood;
mod forge;
mod forge_new_view;
mod forge_view_change;
pub mod hog;
mod leech;
mod lie;
mod mutate;
mod repeat;
mod replay;
mod restart;
mod rubbish;
mod silent;
mod slow;
mod slow_snapshot;
mod stale_read;
mod usurp;

use quorate_consensus::pbft;
use quorate_replica::{Action, Input, Node, PeerMessage, RecoveredState, Replica, ReplicaConfig};
use quorate_types::crypto::{Digest, Signed, Statement};
use quorate_types::membership::Membership;
use quorate_types::message::{Batch, BatchBuilder, Request};
use quorate_types::{Now, ReplicaId};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use restart::Restart;

/// How many messages a flood has in each tick: enough to reach every branch, or enough to hurt.
pub const GENTLE: usize = 3;
pub const FIERCE: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// As primary, proposes different batches to different backups
    Equivocate,
    /// Signs two votes where one is allowed
    DoubleVote,
    /// Sends nothing, to everyone or to some
    Silent,
    /// As primary, delays each proposal until just inside the timeout
    Slow,
    /// Ignores one client
    Censor,
    /// Hides, revives and invents prepared certificates
    ForgeViewChange,
    /// As primary, opens a view with other proposals than it must
    ForgeNewView,
    /// Signs checkpoints of states that never were
    FalseCheckpoint,
    /// Gives clients false results, well signed and early
    Lie,
    /// Serves damaged snapshots and blocks, or stalls
    BadSnapshot,
    /// Sends messages for far-off views and slots
    Flood,
    /// Floods its peers with false signatures
    Forge,
    /// Floods its peers with requests to catch up
    Leech,
    /// Answers reads with old values
    StaleRead,
    /// Sends old messages again, its own and others'
    Replay,
    /// Forgets its votes from time to time
    Amnesia,
    /// Makes small changes to its messages, and signs them again
    Mutate,
    /// Splits the honest replicas and agrees with each side; f+1 of these fork a cluster
    Collude,
    /// As primary, opens each block with operations that read all that a block may
    Hog,
    /// As primary, fills its blocks with requests from made-up keys
    Rubbish,
    /// As primary, fills its blocks with copies of an old request
    Repeat,
    /// Serves an old snapshot, slowly
    SlowSnapshot,
    /// Stalls as primary, and otherwise ends epochs by rejoining
    Usurp,
    /// Withholds and spoils the shards of large proposals
    BadShard,
}

trait Adversary: Send {
    /// False hides the input from the honest replica.
    fn hear(&mut self, _input: &Input, _faulty: &mut FaultyReplica) -> bool {
        true
    }

    /// Takes what the honest replica wants to do, and does what it likes.
    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        faulty.actions.push(action);
    }

    /// Takes what the honest replica is about to propose, and gives what it then stands behind.
    fn propose(&mut self, batch: Batch, _scheme: &mut Scheme<'_>) -> Batch {
        batch
    }
}

/// What an adversary has to work with while its replica is in the middle of a turn.
struct Scheme<'a> {
    config: &'a ReplicaConfig,
    rng: &'a mut ChaCha8Rng,
    zeal: usize,
}

/// A batch like that one, with as many of these requests as fit.
fn packed<'a>(like: &Batch, requests: impl IntoIterator<Item = &'a Request>) -> Batch {
    let mut builder = BatchBuilder::default();
    requests.into_iter().take_while(|request| builder.add(request)).for_each(drop);
    builder.build(like.proposer(), like.time())
}

/// What an adversary has to work with.
struct FaultyReplica {
    config: ReplicaConfig,
    replica: Replica,
    rng: ChaCha8Rng,
    zeal: usize,
    actions: Vec<Action>,
}

impl FaultyReplica {
    fn members(&self) -> &Membership {
        &self.replica.peer_set().members
    }

    fn others(&self) -> Vec<ReplicaId> {
        self.members().others(self.config.id).collect()
    }

    fn sign<T: Statement>(&self, statement: T) -> Signed<T> {
        self.replica.signer().sign(statement)
    }

    fn send(&mut self, to: Vec<ReplicaId>, message: PeerMessage) {
        self.actions.push(Action::Send(to, message));
    }

    fn send_pbft(&mut self, to: Vec<ReplicaId>, message: pbft::Message) {
        self.send(to, PeerMessage::Consensus(self.members().epoch(), quorate_consensus::Message::Pbft(message)));
    }

    fn split(&mut self, peers: &[ReplicaId]) -> (Vec<ReplicaId>, Vec<ReplicaId>) {
        peers.iter().partition(|_| self.rng.random())
    }

    fn any_digest(&mut self) -> Digest {
        Digest(self.rng.random())
    }
}

fn pbft_sent(action: &Action) -> Option<(&[ReplicaId], &pbft::Message)> {
    let Action::Send(to, message) = action else { return None };
    Some((to, message.as_pbft()?))
}

fn pbft_heard(input: &Input) -> Option<(ReplicaId, &pbft::Message)> {
    let Input::Peer(from, message) = input else { return None };
    Some((*from, message.as_pbft()?))
}

pub struct Byzantine {
    adversary: Box<dyn Adversary>,
    faulty: FaultyReplica,
}

impl Byzantine {
    pub fn new(kind: Kind, mut config: ReplicaConfig, stored: RecoveredState, seed: u64, zeal: usize) -> Self {
        config.settings.ignores_echoes = true;
        let adversary: Box<dyn Adversary> = match kind {
            Kind::Equivocate => Box::new(equivocate::Equivocate),
            Kind::DoubleVote => Box::new(double_vote::DoubleVote),
            Kind::Silent => Box::<silent::Silent>::default(),
            Kind::Slow => Box::<slow::Slow>::default(),
            Kind::Censor => Box::<censor::Censor>::default(),
            Kind::ForgeViewChange => Box::<forge_view_change::ForgeViewChange>::default(),
            Kind::ForgeNewView => Box::new(forge_new_view::ForgeNewView),
            Kind::FalseCheckpoint => Box::new(false_checkpoint::FalseCheckpoint),
            Kind::Lie => Box::new(lie::Lie),
            Kind::BadSnapshot => Box::new(bad_snapshot::BadSnapshot),
            Kind::Flood => Box::new(flood::Flood),
            Kind::Forge => Box::new(forge::Forge),
            Kind::Leech => Box::new(leech::Leech),
            Kind::StaleRead => Box::<stale_read::StaleRead>::default(),
            Kind::Replay => Box::<replay::Replay>::default(),
            Kind::Amnesia => Box::new(amnesia::Amnesia(Restart::new(stored.head))),
            Kind::Mutate => Box::<mutate::Mutate>::default(),
            Kind::Collude => Box::<collude::Collude>::default(),
            Kind::Hog => Box::<hog::Hog>::default(),
            Kind::Rubbish => Box::new(rubbish::Rubbish),
            Kind::Repeat => Box::<repeat::Repeat>::default(),
            Kind::SlowSnapshot => Box::<slow_snapshot::SlowSnapshot>::default(),
            Kind::BadShard => Box::new(bad_shard::BadShard),
            Kind::Usurp => Box::new(usurp::Usurp::new(Restart::new(stored.head))),
        };
        let replica = Replica::new(config.clone(), stored);
        Self {
            adversary,
            faulty: FaultyReplica { config, replica, rng: ChaCha8Rng::seed_from_u64(seed), zeal, actions: Vec::new() },
        }
    }
}

impl Node for Byzantine {
    fn handle(&mut self, input: Input, now: Now) {
        if self.adversary.hear(&input, &mut self.faulty) {
            self.faulty.replica.handle(input, now);
        }
    }

    fn finish_turn(&mut self, now: Now) -> Vec<Action> {
        let FaultyReplica { config, replica, rng, zeal, .. } = &mut self.faulty;
        let mut scheme = Scheme { config, rng, zeal: *zeal };
        for action in replica.finish_turn_proposing(now, |batch| self.adversary.propose(batch, &mut scheme)) {
            self.adversary.act(action, &mut self.faulty);
        }
        std::mem::take(&mut self.faulty.actions)
    }

    fn replica(&self) -> &Replica {
        &self.faulty.replica
    }
}
