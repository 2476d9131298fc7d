//! A client with a good key and bad habits. None of them may harm anyone else.

use quorate_app::{kv, log};
use quorate_types::limits::KIB;
use quorate_types::message::{Operations, Request, ToReplica};
use quorate_types::testing::key;
use quorate_types::{Timestamp, codec};
use rand::Rng;
use rand::seq::{IndexedMutRandom, IndexedRandom};

use super::{START_TIME, World};

impl World {
    /// Sends the request, or a spoilt one in its place, to some of the replicas. It never waits for an answer.
    pub(super) fn misbehave(&mut self, user: usize, request: Request) {
        let (cluster, own, now) = (self.members.cluster(), self.users[user].key.clone(), START_TIME + self.now);
        let rubbish = |app| Operations::one(app, &self.now.to_le_bytes()).expect("it is small");
        let same_nonce = [0; 16];
        let request = match self.rng.random_range(0..10) {
            0 => Request::sign(cluster, &own, same_nonce, now + 1000, rubbish(kv::ID)),
            1 => Request::sign(cluster, &own, same_nonce, now + 1000, rubbish(self.rng.random_range(0..5))),
            2 => Request::sign(cluster, &own, same_nonce, Timestamp::MAX, rubbish(kv::ID)),
            3 => Request::sign(
                cluster,
                &own,
                same_nonce,
                Timestamp(self.rng.random_range(0..2) * (now.0 - 500)),
                rubbish(kv::ID),
            ),
            4 => Request::sign(cluster, &key("stranger", 0), same_nonce, now + 1000, rubbish(kv::ID)),
            5 => {
                let mut bytes = codec::encode(&request);
                *bytes.choose_mut(&mut self.rng).expect("it has bytes") ^= 1;
                codec::decode(&bytes).unwrap_or(request)
            }
            6 | 7 => self.checkers.executed_requests().choose(&mut self.rng).cloned().unwrap_or(request),
            8 if self.plan.ledger => {
                let record = Operations::one(log::ID, &vec![0; 600 * KIB]).expect("it fits");
                Request::sign(cluster, &own, same_nonce, now + 5000, record)
            }
            _ => request,
        };
        let some: Vec<_> = self.members.voters().filter(|_| self.rng.random()).collect();
        self.send_as_user(user, &some, &ToReplica::Submit(request));
    }
}
