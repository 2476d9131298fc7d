//! A whole block, as a reader of the chain gets it.

use std::collections::BTreeSet;
use std::io::{self, Read};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::crypto::merkle::Tree;
use crate::crypto::{Claims, Invalid, PublicKey, Verifiable};
use crate::message::{AppId, Batch, Header, OpResult, Outcome, Request, RequestId};
use crate::{Millis, codec};

/// A batch of requests, and what running them gave.
#[derive(Clone, Debug, BorshSerialize)]
pub struct Block {
    #[doc(hidden)]
    pub header: Header,
    #[doc(hidden)]
    pub batch: Batch,
    /// One for each request of the batch.
    #[doc(hidden)]
    pub outcomes: Vec<Outcome>,
}

/// One operation, with its result.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Applied<'a> {
    /// The request that carried it.
    pub request: RequestId,
    /// The key that signed it.
    pub client: PublicKey,
    /// 1 is `kv`, 2 is `log`, 3 is `ledger`, and 0 is the cluster itself.
    pub application: AppId,
    /// As its client encoded it. For the log, this is the record.
    pub operation: &'a [u8],
    /// As its application encoded it.
    pub result: &'a OpResult,
}

impl<'a> Applied<'a> {
    pub(super) fn all(request: &'a Request, outcome: &'a Outcome) -> impl Iterator<Item = Self> {
        request.operations().iter().zip(outcome.results()).map(|((application, operation), result)| Self {
            request: request.id(),
            client: *request.client(),
            application,
            operation,
            result,
        })
    }
}

impl Block {
    /// Its place in the chain. The first is 1.
    pub fn height(&self) -> u64 {
        self.header.height.0
    }

    /// In milliseconds since the Unix epoch.
    pub fn time(&self) -> Millis {
        self.header.time.0
    }

    /// What ran in this block, in order, refusals included. A retry that was ordered again is left out.
    pub fn operations(&self) -> impl Iterator<Item = Applied<'_>> {
        let mut seen = BTreeSet::new();
        let first_run = move |(request, outcome): &(&Request, &Outcome)| {
            let key = request.idempotency().filter(|_| OpResult::took_the_key(outcome.results()));
            matches!(outcome, Outcome::Ran { height, .. } if *height == self.header.height)
                && seen.insert(key.unwrap_or((request.id().digest, request.id().digest)))
        };
        self.answered().filter(first_run).flat_map(|(request, outcome)| Applied::all(request, outcome))
    }

    /// The requests that may have got their results here. One with an idempotency key may be in an earlier block too.
    #[doc(hidden)]
    pub fn first_answers(&self) -> impl Iterator<Item = RequestId> {
        let first = |(request, outcome): &(&Request, &Outcome)| matches!(outcome, Outcome::Ran { height, .. } if *height == self.header.height || request.content().idempotent);
        self.answered().filter(first).map(|(request, _)| request.id())
    }

    fn answered(&self) -> impl Iterator<Item = (&Request, &Outcome)> {
        self.batch.requests().iter().zip(&self.outcomes)
    }

    #[doc(hidden)]
    pub fn results_tree(&self) -> Tree {
        Tree::new(self.answered().map(|(request, outcome)| outcome.leaf(request.id())).collect())
    }

    #[doc(hidden)]
    pub fn check_contents(&self) -> Result<(), Invalid> {
        let whole = self.batch.digest() == self.header.batch && self.outcomes.len() == self.header.requests as usize;
        Invalid::unless(whole, "its requests are not the ones that its header names")?;
        Invalid::unless(
            self.results_tree().root() == self.header.results,
            "its results are not the ones that its header names",
        )
    }
}

impl Verifiable for &Block {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        self.batch.requests().iter().try_for_each(|request| request.claims_in_block(self.header.height, claims))
    }
}

impl BorshDeserialize for Block {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        let (header, batch, count) = <(Header, Batch, u32)>::deserialize_reader(reader)?;
        let mismatch = || codec::refuse("the results do not match the requests");
        if count as usize != batch.requests().len() {
            return Err(mismatch());
        }
        // The batch's limits then bound the results.
        let outcome_of = |request: &Request| match Outcome::deserialize_reader(reader)? {
            Outcome::Ran { results, .. } if results.len() != request.operations().count() => Err(mismatch()),
            outcome => Ok(outcome),
        };
        let outcomes = batch.requests().iter().map(outcome_of).collect::<io::Result<_>>()?;
        Ok(Self { header, batch, outcomes })
    }
}
