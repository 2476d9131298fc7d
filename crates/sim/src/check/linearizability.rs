//! What clients saw could have come from one key-value store.

use std::collections::{BTreeMap, BTreeSet};

use quorate_app::kv::Op;
use quorate_types::message::{OpResult, Outcome, RequestId};
use quorate_types::{Height, codec};
use rand::Rng;

use super::Finding;
use super::requests::has_run;

/// With so few values that comparisons often match.
pub fn any_op(key: Vec<u8>, rng: &mut impl Rng) -> Op {
    let mut number = || rng.random_range(0..4).to_string().into_bytes();
    let (value, expected) = (number(), Some(number()));
    match rng.random_range(0..8) {
        0 => Op::Put { key, value },
        1 => Op::Cas { key, expected, value },
        2 => Op::Delete { key },
        3..=5 => Op::Add { key, amount: 1 },
        _ => Op::Get { key },
    }
}

#[derive(Default)]
pub struct History {
    calls: BTreeMap<RequestId, Call>,
    clock: i64,
    /// The highest block from which any client has had an answer.
    seen: Height,
}

struct Call {
    op: Op,
    began: i64,
    seen_before: Height,
    ended: Option<(i64, Outcome)>,
}

impl History {
    pub fn called(&mut self, id: RequestId, op: Op) {
        self.clock += 1;
        self.calls.insert(id, Call { op, began: self.clock, seen_before: self.seen, ended: None });
    }

    /// For a read whose voters agree on the result, and may each be at another height.
    pub fn called_at_quorum(&mut self, id: RequestId, op: Op) {
        self.called(id, op);
        self.calls.entry(id).and_modify(|call| call.seen_before = Height::ZERO);
    }

    /// Only the first definite answer bounds a call.
    ///
    /// An answer from an older block than one already seen is stale, even if its key has not changed since.
    pub fn returned(&mut self, id: RequestId, outcome: &Outcome) -> Finding {
        self.clock += 1;
        let definite = matches!(outcome, Outcome::Ran { .. } | Outcome::Expired);
        let Some(call) = self.calls.get_mut(&id).filter(|_| definite) else { return Ok(()) };
        call.ended.get_or_insert((self.clock, outcome.clone()));
        let Outcome::Ran { height, .. } = *outcome else { return Ok(()) };
        self.seen = self.seen.max(height);
        match height >= call.seen_before {
            true => Ok(()),
            false => {
                Err(format!("{id:?} began after block {} was seen, and was answered from {height}", call.seen_before))
            }
        }
    }

    /// A call with no answer takes the result that the replicas gave it, if it ran, and never returns.
    pub fn check<'a>(&self, executed: impl Fn(RequestId) -> Option<&'a Outcome>) -> Finding {
        let mut by_key: BTreeMap<&[u8], Vec<Timed<'_>>> = BTreeMap::new();
        for (&id, Call { op, began, ended, .. }) in &self.calls {
            let (return_time, outcome) =
                ended.as_ref().map_or((i64::MAX, executed(id)), |(at, seen)| (*at, Some(seen)));
            let Some(Outcome::Ran { results, .. }) = outcome else { continue };
            let (Op::Put { key, .. }
            | Op::Get { key }
            | Op::Delete { key }
            | Op::Add { key, .. }
            | Op::Cas { key, .. }) = op
            else {
                continue;
            };
            if results.last().is_some_and(|result| !has_run(result)) {
                continue;
            }
            by_key.entry(key).or_default().push(Timed { began: *began, ended: return_time, op, seen: results.last() });
        }
        match by_key.into_iter().find(|(_, operations)| !has_an_order(operations)) {
            Some((key, _)) => Err(format!("no order explains the results for key {}", key.escape_ascii())),
            None => Ok(()),
        }
    }
}

struct Timed<'a> {
    began: i64,
    ended: i64,
    op: &'a Op,
    seen: Option<&'a OpResult>,
}

/// Wing and Gong's search, which remembers the positions that it has tried, as Lowe's does.
fn has_an_order(operations: &[Timed<'_>]) -> bool {
    let mut by_start = Vec::from_iter(operations);
    by_start.sort_by_key(|operation| operation.began);
    // A position: those before an index have been placed, but for a few that overlap later ones. And the value then.
    let start = (0, Vec::new(), None);
    let (mut tried, mut stack) = (BTreeSet::from([start.clone()]), vec![start]);
    while let Some((mut next, mut waiting, value)) = stack.pop() {
        // Only one that began before any of the rest ended can come next.
        let first_end =
            |waiting: &[usize]| waiting.iter().map(|&index| by_start[index].ended).min().unwrap_or(i64::MAX);
        while by_start.get(next).is_some_and(|operation| operation.began < first_end(&waiting)) {
            waiting.push(next);
            next += 1;
        }
        if waiting.is_empty() {
            return true;
        }
        for (place, &index) in waiting.iter().enumerate().rev() {
            let Some(after) = step(&value, by_start[index].op, by_start[index].seen) else { continue };
            let position = (next, [&waiting[..place], &waiting[place + 1..]].concat(), after);
            if tried.insert(position.clone()) {
                stack.push(position);
            }
        }
    }
    false
}

type Value = Option<Vec<u8>>;

/// One key, written from the manual's description of `kv`. `None` if the operation cannot have given that result.
fn step(held: &Value, op: &Op, seen: Option<&OpResult>) -> Option<Value> {
    let (due, next) = match op {
        Op::Put { value, .. } => (OpResult::Done, Some(value.clone())),
        Op::Get { .. } => (OpResult::Value(codec::encode(held)), held.clone()),
        Op::Delete { .. } => (OpResult::Value(codec::encode(&held.is_some())), None),
        Op::Cas { expected, value, .. } if expected == held => (OpResult::Value(vec![1]), Some(value.clone())),
        Op::Cas { .. } => (OpResult::Value(vec![0]), held.clone()),
        Op::Add { amount, .. } => match String::from_utf8_lossy(held.as_deref().unwrap_or(b"0")).parse::<i64>() {
            Ok(old) => (OpResult::Value(codec::encode(&(old + amount))), Some((old + amount).to_string().into())),
            Err(_) => return matches!(seen, Some(OpResult::Rejected(_))).then(|| held.clone()),
        },
        Op::Scan { .. } => return Some(held.clone()),
    };
    (seen == Some(&due)).then_some(next)
}
