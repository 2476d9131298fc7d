//! PBFT's messages and records, and what makes each one well formed.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::{Certificate, Claims, Domain, Invalid, Signed, Statement, Verifiable};
use quorate_types::limits::{MAX_VIEW, MAX_VOTERS};
use quorate_types::message::{Batch, Checkpoint, Commit, PrePrepare, Prepare, Vote};
use quorate_types::{Height, Millis, View, codec};

/// "I want a view after this one." It binds its signer to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Complaint {
    pub view: View,
}

impl Statement for Complaint {
    const KIND: Domain = Domain::Complaint;
}

/// A quorum stood behind one batch in one view: the primary by proposing it, the rest by PREPARE.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Prepared {
    pub proposal: Signed<PrePrepare>,
    pub prepares: Certificate<Prepare>,
}

impl Prepared {
    pub fn vote(&self) -> Vote {
        self.proposal.body.0
    }
}

impl Verifiable for Prepared {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        Invalid::unless(self.prepares.body.0 == self.vote(), "the PREPAREs are for another proposal")?;
        // Its PRE-PREPARE is its vote. Counted twice, it would let fewer than a quorum prepare a batch.
        let primary_twice = self.prepares.signatures.contains_key(&self.proposal.signer);
        Invalid::unless(!primary_twice, "the primary's PREPARE does not count")?;
        let needed = claims.members().faults().quorum() - 1;
        Invalid::unless(self.prepares.signatures.len() <= needed, "more PREPAREs than a quorum needs")?;
        by_primary(&self.proposal, self.vote().view, claims)?;
        self.prepares.claims(needed, claims)
    }
}

/// "I will never vote in a view before this one, and here is all that I have prepared."
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ViewChange {
    pub view: View,
    pub stable: Option<Certificate<Checkpoint>>,
    /// By ascending slot.
    pub prepared: Vec<Prepared>,
}

impl Statement for ViewChange {
    const KIND: Domain = Domain::ViewChange;
}

fn view_change_claims(signed: &Signed<ViewChange>, claims: &mut Claims) -> Result<(), Invalid> {
    let change = &signed.body;
    Invalid::unless((View(1)..=MAX_VIEW).contains(&change.view), "the view is out of range")?;
    if let Some(stable) = &change.stable {
        stable.claims(claims.members().faults().quorum(), claims)?;
    }
    let mut previous = change.stable.as_ref().map_or(claims.members().start(), |stable| stable.body.height);
    let last = previous.saturating_add(claims.members().window());
    for prepared in &change.prepared {
        let vote = prepared.vote();
        // §4.3. The bound keeps a faulty sender from making the new view fill an endless gap.
        Invalid::unless(previous < vote.slot && vote.slot <= last, "a slot is out of order or outside the window")?;
        Invalid::unless(vote.view < change.view, "a certificate is not from an earlier view")?;
        prepared.claims(claims)?;
        previous = vote.slot;
    }
    signed.claims(claims)
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct NewView {
    pub view: View,
    /// Exactly a quorum, by ascending signer.
    #[borsh(deserialize_with = "codec::at_most::<MAX_VOTERS, _, _>")]
    pub view_changes: Vec<Signed<ViewChange>>,
    /// What the VIEW-CHANGEs imply. The core works that out again before it believes this.
    pub proposals: Vec<Signed<PrePrepare>>,
}

impl Statement for NewView {
    const KIND: Domain = Domain::NewView;
}

fn new_view_claims(signed: &Signed<NewView>, claims: &mut Claims) -> Result<(), Invalid> {
    let NewView { view, view_changes, proposals } = &signed.body;
    // §4.4: only a whole quorum is sure to hold an honest voter that prepared each decided batch.
    let distinct = view_changes.is_sorted_by(|a, b| a.signer < b.signer);
    let quorum = view_changes.len() == claims.members().faults().quorum();
    Invalid::unless(distinct && quorum, "the VIEW-CHANGEs are not one quorum of distinct members")?;
    for change in view_changes {
        Invalid::unless(change.body.view == *view, "a VIEW-CHANGE is for another view")?;
        view_change_claims(change, claims)?;
    }
    Invalid::unless(proposals.len() as u64 <= claims.members().window(), "more proposals than the window holds")?;
    proposals.iter().try_for_each(|proposal| by_primary(proposal, *view, claims))?;
    by_primary(signed, *view, claims)
}

fn by_primary<T: Statement>(signed: &Signed<T>, view: View, claims: &mut Claims) -> Result<(), Invalid> {
    Invalid::unless(signed.signer == claims.members().primary(view), "the signer is not that view's primary")?;
    signed.claims(claims)
}

/// Says what its sender lacks. It is unsigned, and only ever causes resending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Status {
    pub view: View,
    pub active: bool,
    pub delivered: Height,
    /// Bit i is for slot `delivered + 1 + i`.
    pub accepted: u64,
    pub decided: u64,
    /// Its steady clock, if it wants that echoed.
    pub probe: Option<Millis>,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Message {
    PrePrepare(Signed<PrePrepare>, Batch),
    Prepare(Signed<Prepare>),
    Commit(Signed<Commit>),
    Decided(Certificate<Commit>),
    Complaints(#[borsh(deserialize_with = "codec::at_most::<MAX_VOTERS, _, _>")] Vec<Signed<Complaint>>),
    ViewChange(Signed<ViewChange>),
    NewView(Signed<NewView>),
    Status(Status),
    Echo(Millis),
}

impl Verifiable for Message {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        match self {
            Self::PrePrepare(proposal, batch) => {
                Invalid::unless(proposal.body.0.digest == batch.digest(), "the batch does not match its digest")?;
                Invalid::unless(batch.proposer() == proposal.signer, "the batch names another proposer")?;
                by_primary(proposal, proposal.body.0.view, claims)?;
                batch.claims(claims)
            }
            Self::Prepare(prepare) => {
                let from_backup = prepare.signer != claims.members().primary(prepare.body.0.view);
                Invalid::unless(from_backup, "the primary's PREPARE does not count")?;
                prepare.claims(claims)
            }
            Self::Commit(commit) => commit.claims(claims),
            Self::Decided(commits) => commits.claims(claims.members().faults().quorum(), claims),
            Self::Complaints(complaints) => complaints.iter().try_for_each(|complaint| {
                Invalid::unless(complaint.body.view < MAX_VIEW, "the view is out of range")?;
                complaint.claims(claims)
            }),
            Self::ViewChange(change) => view_change_claims(change, claims),
            Self::NewView(new_view) => new_view_claims(new_view, claims),
            Self::Status(_) | Self::Echo(_) => Ok(()),
        }
    }
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum PbftRecord {
    Accepted(Signed<PrePrepare>),
    Prepared(Prepared),
    /// The complaints are kept so that this replica can bring the others along after a restart.
    ViewChange {
        complaints: Vec<Signed<Complaint>>,
        own: Signed<ViewChange>,
    },
    NewView(Signed<NewView>),
}

impl PbftRecord {
    /// The slot that it belongs to, if any, and a number for its kind.
    pub fn place(&self) -> (Option<Height>, u8) {
        match self {
            Self::Accepted(proposal) => (Some(proposal.body.0.slot), 1),
            Self::Prepared(prepared) => (Some(prepared.vote().slot), 2),
            Self::ViewChange { .. } => (None, 3),
            Self::NewView(_) => (None, 4),
        }
    }
}
