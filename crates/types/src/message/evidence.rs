//! Two signed statements that no honest member would both make.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Commit, PrePrepare, Prepare, Vote};
use crate::crypto::{Claims, Domain, Invalid, Signed, Statement, Verifiable};
use crate::message::Checkpoint;
use crate::{Epoch, ReplicaId};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Evidence {
    PrePrepares([Signed<PrePrepare>; 2]),
    Prepares([Signed<Prepare>; 2]),
    Commits([Signed<Commit>; 2]),
    Checkpoints([Signed<Checkpoint>; 2]),
}

impl Evidence {
    /// Who signed twice, and what kind of statement.
    pub fn charge(&self) -> (ReplicaId, Domain) {
        fn of<T: Statement>(pair: &[Signed<T>; 2]) -> (ReplicaId, Domain) {
            (pair[0].signer, T::KIND)
        }
        match self {
            Self::PrePrepares(pair) => of(pair),
            Self::Prepares(pair) => of(pair),
            Self::Commits(pair) => of(pair),
            Self::Checkpoints(pair) => of(pair),
        }
    }

    pub fn epoch(&self) -> Epoch {
        match self {
            Self::PrePrepares([first, _]) => first.epoch,
            Self::Prepares([first, _]) => first.epoch,
            Self::Commits([first, _]) => first.epoch,
            Self::Checkpoints([first, _]) => first.epoch,
        }
    }
}

impl Verifiable for Evidence {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        match self {
            Self::PrePrepares(pair) => conflict(pair, |vote| (vote.0.view, vote.0.slot), claims),
            Self::Prepares(pair) => conflict(pair, |vote| (vote.0.view, vote.0.slot), claims),
            Self::Commits(pair) => conflict(pair, |vote| (vote.0.view, vote.0.slot), claims),
            Self::Checkpoints(pair) => conflict(pair, |checkpoint| checkpoint.height, claims),
        }
    }
}

fn conflict<T: Statement + PartialEq, S: PartialEq>(
    [first, second]: &[Signed<T>; 2],
    subject: impl Fn(&T) -> S,
    claims: &mut Claims,
) -> Result<(), Invalid> {
    Invalid::unless(first.signer == second.signer, "the two statements have different signers")?;
    let contradict = subject(&first.body) == subject(&second.body) && first.body != second.body;
    Invalid::unless(contradict, "the two statements do not conflict")?;
    first.claims(claims)?;
    second.claims(claims)
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "replica {} signed two different ", self.charge().0)?;
        let mut votes = |kind, vote: Vote| write!(f, "{kind} for slot {} in view {}", vote.slot, vote.view);
        match self {
            Self::PrePrepares([first, _]) => votes("PRE-PREPAREs", first.body.0),
            Self::Prepares([first, _]) => votes("PREPAREs", first.body.0),
            Self::Commits([first, _]) => votes("COMMITs", first.body.0),
            Self::Checkpoints([first, _]) => write!(f, "CHECKPOINTs for height {}", first.body.height),
        }
    }
}
