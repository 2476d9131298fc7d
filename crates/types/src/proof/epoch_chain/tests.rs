use super::*;
use crate::crypto::{Certificate, Signer};
use crate::limits::MAX_CHANGES;
use crate::membership::{Charter, Extension, Genesis};
use crate::testing::{genesis, key};
use crate::{Names, SYSTEM, Versions};

/// A cluster of one voter, and the number of that voter's key.
struct History {
    chain: EpochChain,
    voter: usize,
    names: Names,
}

impl History {
    fn founded(genesis: Genesis) -> Self {
        Self { chain: EpochChain::new(Arc::new(Membership::new(genesis).unwrap())), voter: 0, names: Names::new() }
    }

    fn change(&mut self, rotates: bool) {
        let members = self.chain.newest().clone();
        let signer = Signer::new(&members, 0, key("replica", self.voter));
        self.voter += usize::from(rotates);
        let (number, voters) = (members.charter().number + 1, [(0, key("replica", self.voter).public())].into());
        let extension = Extension { names: self.names.clone(), ..Extension::default() };
        let next = Charter { number, voters, extension, ..members.charter().clone() };
        let (epoch, height) = (members.epoch(), Height(number));
        let header = Header { epoch, height, next: Some(next.digest()), ..Header::genesis(members.cluster()) };
        let closing = Certificate::gather(epoch, &header, [&signer.sign(header)], 1).unwrap();
        self.chain.extend([&EpochChangeProof { closing, next }]).unwrap();
    }

    fn is_followed_by(&self, verifier: &EpochChain) -> Result<bool, Unreached> {
        let epoch = self.chain.newest().epoch();
        let extended = verifier.extended_to(epoch, &self.chain.changes_for_receipt(epoch))?;
        Ok(extended.as_of(epoch).voter_key(0) == self.chain.newest().voter_key(0))
    }
}

#[test]
fn a_cluster_outlives_the_first_versions_cap_and_keeps_only_its_latest_changes() {
    let mut history = History::founded(genesis(1));
    let mut resumed = history.chain.clone();
    (0..MAX_CHANGES + 10).for_each(|_| history.change(true));
    let kept = history.chain.changes_through(Epoch::MAX);
    assert_eq!((kept.len(), history.chain.newest().charter().number), (MAX_KEPT_CHANGES, MAX_CHANGES + 10));

    assert!(resumed.extend(&kept).is_err() && resumed.resume(&kept[1..]).is_err());
    assert!(resumed.resume(&vec![kept[0].clone(); MAX_KEPT_CHANGES]).is_err());
    resumed.resume(&kept).unwrap();
    assert_eq!(resumed.fingerprint(), history.chain.fingerprint());
    assert!(resumed.require_trusted(Epoch::FIRST).is_err());
    assert!(matches!(resumed.extended_to(Epoch(101), &kept[..0]), Ok(led) if led.newest().epoch() == Epoch::FIRST));
}

#[test]
fn a_receipt_carries_only_the_last_few_changes_of_voters() {
    let mut history = History::founded(genesis(1));
    let (first, carried) =
        (history.chain.clone(), |history: &History| history.chain.changes_for_receipt(Epoch::MAX).len());
    (0..20).for_each(|_| history.change(false));
    assert_eq!(carried(&history), 0);
    (0..2 * MAX_RECEIPT_CHANGES).for_each(|step| history.change(step % 2 == 0));
    assert!(history.is_followed_by(&first).unwrap());
    let recent = history.chain.clone().pin();
    history.change(true);
    assert_eq!(carried(&history), MAX_RECEIPT_CHANGES);
    assert!(matches!(history.is_followed_by(&first), Err(Unreached::Outdated { known: 0, .. })));
    assert!(history.is_followed_by(&recent).unwrap());
}

#[test]
fn under_version_1_every_change_is_kept_and_carried() {
    let mut history = History::founded(Genesis { versions: Versions([(SYSTEM, 1)].into()), ..genesis(1) });
    (0..=MAX_KEPT_CHANGES).for_each(|_| history.change(false));
    assert_eq!(history.chain.changes_for_receipt(Epoch::MAX).len(), MAX_KEPT_CHANGES + 1);
}

#[test]
fn an_abridged_change_verifies_and_is_never_kept() {
    let mut history = History::founded(genesis(1));
    let first = history.chain.clone();
    history.names.insert(key("client", 0).public(), "Ann".parse().unwrap());
    history.change(true);
    let abridged = history.chain.changes_for_receipt(Epoch::MAX);
    assert!(abridged[0].next.extension.names.is_empty() && history.is_followed_by(&first).unwrap());
    assert!(first.clone().extend(&abridged).is_err());
}
