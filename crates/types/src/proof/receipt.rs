//! A request, its outcome, and the signatures that vouch for both.

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Applied, EpochChain, HeaderProof};
use crate::crypto::{Claims, Invalid, Verifiable, Verifier};
use crate::message::{Answer, EpochChangeProof, Header, Outcome, Request, RequestId};
use crate::{Height, Millis};

/// A request's place in a block.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Inclusion {
    pub request: Request,
    pub answer: Answer,
    pub header: Header,
}

/// Proof that a request ran, and of what it gave, which anyone can check offline.
///
/// It shows all of its request, so hand it only to those who may see that.
#[derive(Clone, Debug)]
pub struct Receipt {
    #[doc(hidden)]
    pub inclusion: Inclusion,
    #[doc(hidden)]
    pub header_proof: HeaderProof,
    /// The last that lead to the keys that signed it.
    #[doc(hidden)]
    pub changes: Vec<EpochChangeProof>,
}

/// Why a receipt proves nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ReceiptError(#[doc(hidden)] pub String);

impl Receipt {
    /// The request that it is for.
    pub fn request(&self) -> RequestId {
        self.inclusion.request.id()
    }

    /// The block in which the request ran.
    pub fn height(&self) -> u64 {
        match self.inclusion.answer.outcome {
            Outcome::Ran { height, .. } => height.0,
            _ => self.inclusion.header.height.0,
        }
    }

    /// That of the block which answered: for a retry, a later one than it ran in.
    #[doc(hidden)]
    pub fn time(&self) -> Millis {
        self.inclusion.header.time.0
    }

    /// Every operation of the request, in order, refusals included.
    pub fn operations(&self) -> impl Iterator<Item = Applied<'_>> {
        Applied::all(&self.inclusion.request, &self.inclusion.answer.outcome)
    }

    /// Returns the epochs that it led through.
    #[doc(hidden)]
    pub fn check(&self, pinned: &EpochChain, verifier: &mut Verifier) -> Result<EpochChain, ReceiptError> {
        let epoch_chain = self.check_as_signed(pinned, verifier)?;
        if !self.rests_on_retired_keys(&epoch_chain, pinned) {
            return Ok(epoch_chain);
        }
        Err(ReceiptError(format!(
            "it is sound under the keys of epoch {}, but the cluster file trusts no keys from before epoch {}, and too few \
             of its signers still vote. To have today's keys sign it: quorate verify FILE --renew",
            self.header_proof.anchor.epoch,
            pinned.pinned(),
        )))
    }

    /// A voter signs only headers that it has run, in any epoch. So signers who still vote count as they would today.
    #[doc(hidden)]
    pub fn rests_on_retired_keys(&self, led_through: &EpochChain, pinned: &EpochChain) -> bool {
        let anchor = &self.header_proof.anchor;
        let (then, now) = (led_through.as_of(anchor.epoch), pinned.as_of(pinned.pinned()));
        let still_voting = anchor.signatures.keys().filter(|&&id| then.voter_key(id) == now.voter_key(id));
        anchor.epoch < pinned.pinned() && still_voting.count() < now.faults().weak_quorum()
    }

    /// Under the keys of its epoch, retired or not. One part at a time, so that the error names the part.
    #[doc(hidden)]
    pub fn check_as_signed(&self, pinned: &EpochChain, verifier: &mut Verifier) -> Result<EpochChain, ReceiptError> {
        let Inclusion { request, header, .. } = &self.inclusion;
        let (named, own) = (request.cluster(), pinned.first().cluster());
        let inherited = pinned.first().inherited(header.height);
        let predecessor = pinned.first().genesis().origin.is_some_and(|origin| origin.cluster == named);
        if predecessor && !inherited {
            return Err(ReceiptError(
                "it is from the cluster that this one was recovered from, after the backup, so this one lacks that write".into(),
            ));
        }
        if named != own && !inherited {
            return Err(ReceiptError(format!("it is from another cluster: {named:.16}, and not {own:.16}")));
        }
        let checked = self.check_proof(pinned, verifier);
        checked.map_err(|flaw| match named == own {
            true => flaw,
            false => ReceiptError(format!(
                "it is from another cluster, {named:.16}, and this one has not signed it. If this one was recovered from \
                 that: quorate verify FILE --renew"
            )),
        })
    }

    fn check_proof(&self, pinned: &EpochChain, verifier: &mut Verifier) -> Result<EpochChain, ReceiptError> {
        let Inclusion { request, answer, header } = &self.inclusion;
        let flaw = |part: &'static str| move |flaw: Invalid| ReceiptError(format!("in its {part}, {flaw}"));
        let epoch_chain = pinned.extended_to(self.header_proof.anchor.epoch, &self.changes);
        let epoch_chain = epoch_chain.map_err(|why| ReceiptError(why.to_string()))?;
        let members = &epoch_chain.as_of(self.header_proof.anchor.epoch);
        let (signers, needed) = (self.header_proof.anchor.signatures.len(), members.faults().weak_quorum());
        if signers < needed {
            return Err(ReceiptError(format!("it has too few signers: {signers}, and this cluster needs {needed}")));
        }
        verifier.verify(members, InBlock(request, header.height)).map_err(flaw("request"))?;
        let ran =
            matches!(&answer.outcome, Outcome::Ran { results, .. } if results.len() == request.operations().count());
        if !ran || answer.id != request.id() || !answer.is_in(header) {
            return Err(ReceiptError("its request and results are not the ones that its header names".into()));
        }
        self.header_proof.covers(header).map_err(flaw("anchor"))?;
        verifier.verify(members, self.header_proof.clone()).map(|_| epoch_chain).map_err(flaw("signatures"))
    }
}

impl Verifiable for Inclusion {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        let proven = self.answer.id == self.request.id() && self.answer.is_in(&self.header);
        Invalid::unless(proven, "an outcome is not in its block")?;
        self.request.claims_in_block(self.header.height, claims)
    }
}

struct InBlock<'a>(&'a Request, Height);

impl Verifiable for InBlock<'_> {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        self.0.claims_in_block(self.1, claims)
    }
}
