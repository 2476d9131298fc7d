//! Users as front ends of `etcd`: each writes, or asks for the revision and then reads or watches up to it.

use std::collections::BTreeMap;

use quorate_app::etcd::{
    self, ChangePage, ChangeQuery, Comparison, KeyRange, Op, Position, Put, RangeQuery, Step, Target,
};
use quorate_client::session::ReadRule;
use quorate_types::codec;
use quorate_types::message::{OpResult, Operations, Outcome, Request, RequestId};
use rand::Rng;

use super::World;
use crate::plan::pick;

pub const ETCD_MARKS: [&str; 4] =
    ["etcd: revision read", "etcd: range read", "etcd: events watched", "etcd: watch compacted"];

#[derive(Default)]
pub struct EtcdWorkload {
    calls: BTreeMap<RequestId, Op>,
    users: BTreeMap<usize, FrontEnd>,
}

#[derive(Default)]
struct FrontEnd {
    revision: i64,
    /// It has just learnt that, and reads next.
    is_fresh: bool,
    watched_through: i64,
}

impl World {
    fn any_range(&mut self) -> KeyRange {
        KeyRange::new(&self.any_key(), pick(&mut self.rng, &[&[][..], &[], &[0], b"c"]))
    }

    fn any_etcd_write(&mut self, revision: i64) -> Op {
        let value = Some(self.rng.random::<[u8; 4]>().into());
        let (put, delete) =
            (Step::Put(Put { key: self.any_key(), value, lease: Some(0) }), Step::Delete(self.any_range()));
        let unchanged = Comparison {
            range: KeyRange::new(&self.any_key(), &[]),
            target: Target::Modified(revision),
            holds_if: [true, false, false],
        };
        match self.rng.random_range(0..8) {
            0 => Op::Compact(revision - self.rng.random_range(0..3)),
            1 => Op::txn(vec![delete]),
            2 | 3 => Op::txn(vec![Step::If(vec![unchanged], 1), delete, put]),
            _ => Op::txn(vec![put]),
        }
    }

    pub(super) fn call_etcd(&mut self, user: usize) {
        let (range, back) = (self.any_range(), pick(&mut self.rng, &[0, 0, 1, 3]));
        let front_end = self.etcd_workload.users.entry(user).or_default();
        let (revision, from) = (front_end.revision, Position::start_of(front_end.watched_through + 1));
        let (operation, rule) = match std::mem::take(&mut front_end.is_fresh) {
            true if self.rng.random() => {
                (Op::Changes(ChangeQuery { range, from, through: revision, with_previous: true }), ReadRule::Settled)
            }
            true => {
                let through = Position::end_of((revision - back).max(1));
                (Op::Range(RangeQuery { range, through, limit: u64::MAX, with_values: true }), ReadRule::Settled)
            }
            false if self.plan.reader == Some(user) || self.rng.random_ratio(1, 3) => (Op::Revision, ReadRule::Counter),
            false => {
                let write = self.any_etcd_write(revision);
                let request = self.sign_counted(
                    user,
                    &[(etcd::ID, codec::encode(&write))],
                    self.members.rules().usual_lifetime(),
                );
                self.checkers.called_etcd(request.id(), write);
                return self.submit(user, request);
            }
        };
        let operations = Operations::one(etcd::ID, &codec::encode(&operation)).expect("it is small");
        let expiry = self.time_of(user) + self.members.rules().usual_lifetime();
        let request =
            Request::sign(self.members.cluster(), &self.users[user].key, self.rng.random(), expiry, operations);
        self.checkers.called_etcd(request.id(), operation.clone());
        self.etcd_workload.calls.insert(request.id(), operation);
        self.start_request(user, request, |session, request, now| session.read(request, rule, now));
    }

    pub(super) fn etcd_workload_hears(&mut self, user: usize, id: RequestId, outcome: Option<&Outcome>) {
        let (call, results) = (self.etcd_workload.calls.remove(&id), outcome.map(Outcome::results));
        let (Some(call), Some([OpResult::Value(given)])) = (call, results) else { return };
        let front_end = self.etcd_workload.users.entry(user).or_default();
        let mark = match (call, codec::decode(given)) {
            (Op::Revision, _) => {
                (front_end.revision, front_end.is_fresh) = (codec::decode(given).unwrap_or(1), true);
                0
            }
            (Op::Changes(_), Ok(ChangePage::Compacted(first))) => {
                front_end.watched_through = first - 1;
                3
            }
            (Op::Changes(query), _) => {
                front_end.watched_through = query.through;
                2
            }
            _ => 1,
        };
        self.marks.count(ETCD_MARKS[mark]);
    }
}
