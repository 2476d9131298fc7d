//! Who must have signed a proposal to show that they are there, so that no change leaves the cluster to absent keys.

use std::collections::BTreeSet;

use quorate_types::crypto::PublicKey;
use quorate_types::membership::Membership;
use quorate_types::message::{Approvals, Change, Rejection};

/// Otherwise the quorum that orders the change shows that the next epoch has one.
pub fn needs_voters(now: &Membership, next: &Membership) -> bool {
    let (before, after) = (now.charter(), next.charter());
    (&before.voters, before.mode, &before.versions) != (&after.voters, after.mode, &after.versions)
}

/// Those whose signatures count, beside the present admins'.
pub fn needed_keys(next: &Membership) -> BTreeSet<PublicKey> {
    next.charter().voters.values().chain(&next.charter().admins).copied().collect()
}

/// The signatures themselves have been checked.
pub fn check(now: &Membership, next: &Membership, change: &Change, signed: &Approvals) -> Result<(), Rejection> {
    let (charter, absent) = (next.charter(), |why: String| Err(Rejection::new("absent", why)));
    let admins = charter.admins.iter().filter(|key| signed.contains_key(key)).count();
    if admins < charter.threshold.into() {
        let threshold = charter.threshold;
        return absent(format!(
            "{admins} of the new admins have signed it, and it takes {threshold} to change anything"
        ));
    }
    let unsigned = Vec::from_iter(charter.voters.iter().filter(|(_, key)| !signed.contains_key(key)).map(|(id, _)| id));
    let (voters, quorum) = (charter.voters.len() - unsigned.len(), next.faults().quorum());
    match change {
        Change::Promote(id) if unsigned.contains(&id) => {
            absent(format!("learner {id} has not shown that it is running, and has caught up"))
        }
        _ if needs_voters(now, next) && voters < quorum => absent(format!(
            "it would take {quorum} voters to decide, and {voters} have shown that they are there; replicas {unsigned:?} have not"
        )),
        _ => Ok(()),
    }
}
