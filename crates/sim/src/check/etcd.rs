//! What clients saw of the application `etcd` is what a plain list of changes gives, in the order of real time.

use std::collections::{BTreeMap, BTreeSet};

use borsh::BorshDeserialize;
use quorate_app::etcd::{
    self, Applied, Change, ChangePage, ChangeQuery, KeyRange, Op, Position, RangePage, RangeQuery, Step, Target,
    Valued, Version,
};
use quorate_types::message::{Batch, OpResult, Outcome, RequestId};
use quorate_types::{Height, codec};

use super::{Finding, Property};

pub struct Etcd {
    /// Each has its previous version, and is never forgotten.
    log: Vec<Change>,
    revision: i64,
    compacted: i64,
    height: Height,
    /// The highest revision that any client has been told.
    told: i64,
    /// Each with what that was when it began.
    calls: BTreeMap<RequestId, (Op, i64)>,
}

impl Default for Etcd {
    fn default() -> Self {
        Self { log: Vec::new(), revision: 1, compacted: -1, height: Height::ZERO, told: 0, calls: BTreeMap::new() }
    }
}

fn require_equal<T: BorshDeserialize + PartialEq + std::fmt::Debug>(what: &str, given: &[u8], right: T) -> Finding {
    match codec::decode::<T>(given) {
        Ok(given) if given == right => Ok(()),
        given => Err(format!("{what} gave {given:?}, and not {right:?}")),
    }
}

impl Etcd {
    fn keys(&self, range: &KeyRange, through: Position) -> Vec<(Vec<u8>, Valued)> {
        let changes = self.log.iter().filter(|change| change.new.0.at <= through && range.contains(&change.key));
        let mut latest = BTreeMap::new();
        changes.for_each(|change| drop(latest.insert(change.key.clone(), change.new.clone())));
        latest.into_iter().filter(|(_, (version, _))| version.is_live()).collect()
    }

    fn now(&self, range: &KeyRange) -> Vec<(Vec<u8>, Valued)> {
        self.keys(range, Position::end_of(i64::MAX))
    }

    /// For the steps that the workload sends.
    fn run(&mut self, steps: &[Step]) -> Applied {
        let (mut applied, mut next) = (Applied { before: self.revision, ..Applied::default() }, 0);
        while let Some(step) = steps.get(next) {
            next += 1;
            let writes = match step {
                Step::If(comparisons, otherwise) => {
                    let modified = self.now(&comparisons[0].range).first().map_or(0, |(_, (it, _))| it.at.revision);
                    let holds = matches!(comparisons[0].target, Target::Modified(revision) if modified < revision);
                    applied.succeeded.push(holds);
                    next += if holds { 0 } else { *otherwise as usize };
                    continue;
                }
                Step::Put(put) => vec![(put.key.clone(), put.value.clone())],
                Step::Delete(range) => Vec::from_iter(self.now(range).into_iter().map(|(key, _)| (key, None))),
                Step::Skip(_) | Step::RequireRevision(_) => unreachable!("the workload sends none"),
            };
            let earlier: u32 = applied.changed.iter().sum();
            applied.changed.push(writes.len() as u32);
            for ((key, value), change) in writes.into_iter().zip(earlier..) {
                let (at, previous) =
                    (Position { revision: self.revision + 1, change }, self.now(&KeyRange::new(&key, &[])).pop());
                let (created, number) =
                    previous.as_ref().map_or((at.revision, 1), |(_, (old, _))| (old.created, old.number + 1));
                let version = match &value {
                    Some(value) => Version { at, created, number, lease: 0, size: value.len() as u32 },
                    None => Version { at, ..Version::default() },
                };
                self.log.push(Change {
                    key,
                    new: (version, Some(value.unwrap_or_default())),
                    previous: previous.map(|it| it.1),
                });
            }
        }
        self.revision = applied.revision();
        applied
    }

    pub fn executed(&mut self, height: Height, batch: &Batch, outcomes: &[(RequestId, Outcome)]) -> Finding {
        if height <= self.height {
            return Ok(());
        }
        self.height = height;
        let mut seen = BTreeSet::new();
        for (request, (id, outcome)) in batch.requests().iter().zip(outcomes) {
            if !matches!(outcome, Outcome::Ran { height: ran, .. } if *ran == height) || !seen.insert(id) {
                continue;
            }
            for ((app, operation), result) in request.operations().iter().zip(outcome.results()) {
                let (etcd::ID, OpResult::Value(given)) = (app, result) else { continue };
                match codec::decode(operation) {
                    Ok(Op::Txn(steps) | Op::TxnWithoutPut(steps)) => {
                        require_equal("a transaction", given, self.run(&steps))?
                    }
                    Ok(Op::Compact(revision)) => self.compacted = revision,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub fn called(&mut self, id: RequestId, operation: Op) {
        self.calls.insert(id, (operation, self.told));
    }

    pub fn returned(&mut self, id: RequestId, outcome: &Outcome) -> (Property, Finding) {
        let (Some((operation, floor)), Some(OpResult::Value(given))) =
            (self.calls.remove(&id), outcome.results().last())
        else {
            return (Property::Linearizability, Ok(()));
        };
        let finding = match operation {
            Op::Changes(query) => return (Property::Watches, self.check_changes(&query, given)),
            Op::Range(RangeQuery { range, through, .. }) => {
                let keys = self.keys(&range, through);
                require_equal("a range", given, RangePage { count: keys.len() as u64, keys, next: None })
            }
            Op::Txn(_) | Op::TxnWithoutPut(_) => {
                let applied: Applied = codec::decode(given).expect("an honest replica has given it");
                self.tell(applied.before, floor).and_then(|()| self.tell(applied.revision(), floor))
            }
            _ => self.tell(codec::decode(given).unwrap_or(-1), floor),
        };
        (Property::Linearizability, finding)
    }

    fn tell(&mut self, revision: i64, floor: i64) -> Finding {
        self.told = self.told.max(revision);
        let wrong = || format!("etcd gave revision {revision}, after {floor}, when it had reached {}", self.revision);
        (floor..=self.revision).contains(&revision).then_some(()).ok_or_else(wrong)
    }

    fn check_changes(&self, query: &ChangeQuery, given: &[u8]) -> Finding {
        if let Ok(ChangePage::Compacted(first)) = codec::decode(given)
            && (query.from.revision + 1..=self.compacted).contains(&first)
        {
            return Ok(());
        }
        let is_asked = |it: &&Change| {
            (query.from..=Position::end_of(query.through)).contains(&it.new.0.at) && query.range.contains(&it.key)
        };
        require_equal("a watch", given, ChangePage::Changes(self.log.iter().filter(is_asked).cloned().collect(), None))
    }
}
