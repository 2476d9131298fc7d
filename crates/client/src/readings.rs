//! When the voters' answers to a read that was not ordered are enough to believe.
//!
//! A voter answers only once it has run every write that it has voted for. So in any quorum, some honest voter has run
//! each write that finished before the read began.

use std::collections::BTreeMap;

use quorate_types::message::{OpResult, Outcome};
use quorate_types::{FaultModel, Height, ReplicaId, codec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadRule {
    /// A quorum gives the same answer.
    Latest,
    /// The answer can never change, so one honest voter's is enough. A refusal can, and needs a quorum.
    Settled,
    /// The one operation gives an `i64` that never decreases, and voters need not agree on it. The answer is a number
    /// that no finished write has passed, since a quorum is not beyond it, and that an honest voter has reached.
    Counter,
}

pub enum Verdict {
    Believe(Outcome),
    Wait,
    /// The rest of the voters cannot make it enough.
    Order,
}

/// Each different answer, with who gave it and after which block.
#[derive(Default)]
pub struct Readings(Vec<(Vec<OpResult>, BTreeMap<ReplicaId, Height>)>);

impl Readings {
    pub fn count(&self) -> usize {
        self.0.iter().map(|(_, readers)| readers.len()).sum()
    }

    /// `connected` is how many voters may answer in all.
    pub fn add(
        &mut self,
        (from, height, results): (ReplicaId, Height, Vec<OpResult>),
        rule: ReadRule,
        faults: FaultModel,
        connected: usize,
    ) -> Verdict {
        if self.0.iter().any(|(_, readers)| readers.contains_key(&from)) {
            return Verdict::Wait;
        }
        let place = self.0.iter().position(|(known, _)| *known == results).unwrap_or(self.0.len());
        if place == self.0.len() {
            self.0.push((results, BTreeMap::new()));
        }
        self.0[place].1.insert(from, height);
        let is_settled =
            rule == ReadRule::Settled && !self.0[place].0.iter().any(|it| matches!(it, OpResult::Rejected(_)));
        if self.0[place].1.len() >= if is_settled { faults.weak_quorum() } else { faults.readers() } {
            let (results, readers) = self.0.swap_remove(place);
            return Verdict::Believe(Outcome::Ran {
                height: reached(readers.into_values().collect(), faults),
                results,
            });
        }
        if let Some(outcome) = (rule == ReadRule::Counter).then(|| self.counted(faults)).flatten() {
            return Verdict::Believe(outcome);
        }
        let unheard = connected.saturating_sub(self.count());
        let most = self.0.iter().map(|(_, readers)| readers.len()).max().unwrap_or(0);
        match rule {
            ReadRule::Latest if most + unheard < faults.readers() => Verdict::Order,
            _ if unheard == 0 => Verdict::Order,
            _ => Verdict::Wait,
        }
    }

    fn counted(&self, faults: FaultModel) -> Option<Outcome> {
        let number = |results: &[OpResult]| {
            if let [OpResult::Value(bytes)] = results { codec::decode::<i64>(bytes).ok() } else { None }
        };
        let answers = self.0.iter().filter_map(|(results, readers)| Some((number(results)?, readers)));
        let (mut numbers, heights): (Vec<i64>, _) =
            answers.flat_map(|(number, readers)| readers.values().map(move |&height| (number, height))).unzip();
        numbers.sort_unstable();
        let bound = *numbers.get(faults.readers() - 1)?;
        let results = vec![OpResult::Value(codec::encode(&bound))];
        (reached(numbers, faults) >= bound).then(|| Outcome::Ran { height: reached(heights, faults), results })
    }
}

/// An honest voter has reached this, whatever the liars claim.
fn reached<T: Ord>(mut claims: Vec<T>, faults: FaultModel) -> T {
    claims.sort_unstable();
    claims.swap_remove(claims.len() - faults.weak_quorum())
}

#[cfg(test)]
mod tests {
    use quorate_types::membership::Mode;
    use quorate_types::message::Rejection;

    use super::*;

    /// After how many of four voters' answers it decides, and on what. A negative one stands for a refusal.
    fn decided(rule: ReadRule, answers: &[i64]) -> Option<(usize, Option<OpResult>)> {
        let mut readings = Readings::default();
        (0..).zip(answers).find_map(|(from, &answer)| {
            match readings.add((from, Height(1), vec![result(answer)]), rule, Mode::Pbft.faults(4), 4) {
                Verdict::Believe(outcome) => Some((usize::from(from) + 1, Some(outcome.results()[0].clone()))),
                Verdict::Order => Some((usize::from(from) + 1, None)),
                Verdict::Wait => None,
            }
        })
    }

    fn result(answer: i64) -> OpResult {
        if answer < 0 { OpResult::Rejected(Rejection::invalid("")) } else { OpResult::Value(codec::encode(&answer)) }
    }

    #[test]
    fn each_rule_decides_as_soon_as_it_safely_can() {
        for (rule, answers, verdict) in [
            (ReadRule::Latest, &[5, 5, 6, 5][..], Some((4, Some(5)))),
            (ReadRule::Latest, &[5, 6, 7], Some((3, None))),
            (ReadRule::Settled, &[9, 5, 5], Some((3, Some(5)))),
            (ReadRule::Settled, &[-1, -1, 5], None),
            (ReadRule::Settled, &[-1, -1, 5, -1], Some((4, Some(-1)))),
            (ReadRule::Counter, &[0, 7, 7], Some((3, Some(7)))),
            (ReadRule::Counter, &[5, 5, 7], None),
            (ReadRule::Counter, &[5, 6, 999, 7], Some((4, Some(7)))),
            (ReadRule::Counter, &[5, 6, -1, 7], Some((4, None))),
        ] {
            assert_eq!(
                decided(rule, answers),
                verdict.map(|(after, answer)| (after, answer.map(result))),
                "{answers:?}"
            );
        }
    }
}
