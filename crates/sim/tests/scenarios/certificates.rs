//! What the verifier lets through.

use std::collections::BTreeMap;

use quorate_consensus::pbft::{Complaint, Message, NewView, Prepared, ViewChange};
use quorate_replica::PeerMessage;
use quorate_sim::Plan;
use quorate_sim::world::genesis;
use quorate_types::crypto::{Certificate, Digest, Invalid, Signed, Signer, Statement, Verifiable, Verifier};
use quorate_types::limits::MAX_VOTERS;
use quorate_types::membership::{Membership, Rules};
use quorate_types::message::{Checkpoint, Commit, Evidence, PrePrepare, Prepare, Vote};
use quorate_types::testing::key;
use quorate_types::{Epoch, Height, View, codec};

pub struct Keys(pub Membership, Vec<Signer>);

const VOTE: Vote = Vote { view: View::FIRST, slot: Height(5), digest: Digest([7; 32]) };

impl Keys {
    pub fn new(plan: &Plan) -> Self {
        let members = Membership::new(genesis(plan)).unwrap();
        let signers = (0..plan.roles.len()).map(|id| Signer::new(&members, id as u16, key("replica", id))).collect();
        Self(members, signers)
    }

    pub fn four() -> Self {
        Self::new(&Plan::calm(4))
    }

    pub fn sign<S: Statement>(&self, signer: usize, body: S) -> Signed<S> {
        self.1[signer].sign(body)
    }

    pub fn certificate<S: Statement + Clone>(
        &self,
        signers: impl IntoIterator<Item = usize>,
        body: S,
    ) -> Certificate<S> {
        let signatures = signers.into_iter().map(|id| (id as u16, self.sign(id, body.clone()).signature)).collect();
        Certificate { epoch: Epoch::FIRST, body, signatures }
    }

    pub fn prepared(&self, vote: Vote) -> Prepared {
        let primary = self.0.primary(vote.view);
        let backups = self.0.others(primary).map(usize::from).take(self.0.faults().quorum() - 1);
        Prepared {
            proposal: self.sign(primary.into(), PrePrepare(vote)),
            prepares: self.certificate(backups, Prepare(vote)),
        }
    }

    pub fn stable(&self, height: Height) -> Certificate<Checkpoint> {
        let checkpoint = Checkpoint { height, header: Digest([1; 32]), state: Digest([2; 32]), entries: 0, bytes: 0 };
        self.certificate(0..self.0.faults().quorum(), checkpoint)
    }

    pub fn view_change(&self, signer: usize, view: View, stable: Height, votes: &[Vote]) -> Signed<ViewChange> {
        let prepared = votes.iter().map(|&vote| self.prepared(vote)).collect();
        self.sign(signer, ViewChange { view, stable: (stable > Height::ZERO).then(|| self.stable(stable)), prepared })
    }

    fn flaw(&self, value: impl Verifiable) -> Option<Invalid> {
        Verifier::new([1; 32]).verify(&self.0, value).err()
    }
}

#[test]
fn a_signature_covers_its_signer_kind_epoch_and_every_field() {
    let keys = Keys::four();
    let vote = keys.sign(1, Prepare(VOTE));
    let with = |body| Signed { body: Prepare(body), ..vote.clone() };
    assert_eq!(keys.flaw(vote.clone()), None);
    for changed in [
        Signed { signer: 2, ..vote.clone() },
        with(Vote { view: View(4), ..VOTE }),
        with(Vote { slot: Height(6), ..VOTE }),
        with(Vote { digest: Digest([8; 32]), ..VOTE }),
    ] {
        assert_eq!(keys.flaw(changed), Some(Invalid::Signature));
    }
    let relabelled = Signed { epoch: Epoch::FIRST, signer: 1, body: Commit(VOTE), signature: vote.signature };
    assert_eq!(keys.flaw(relabelled), Some(Invalid::Signature));
    assert_eq!(keys.flaw(Signed { signer: 4, ..vote.clone() }), Some(Invalid::UnknownSigner));
    assert_eq!(keys.flaw(Signed { epoch: Epoch(1), ..vote.clone() }), Some(Invalid::OtherEpoch));
    assert_ne!(
        vote.body.signing_digest(keys.0.cluster(), Epoch::FIRST),
        vote.body.signing_digest(keys.0.cluster(), Epoch(1))
    );
}

#[test]
fn a_vote_from_another_cluster_with_the_same_keys_is_refused() {
    let earlier = Keys::new(&Plan { seed: 1, ..Plan::calm(4) });
    assert_eq!(earlier.0.voter_key(3), Keys::four().0.voter_key(3));
    assert_eq!(Keys::four().flaw(earlier.sign(3, Commit(VOTE))), Some(Invalid::Signature));
}

#[test]
fn a_certificate_needs_a_quorum_and_no_junk_beyond_it() {
    let keys = Keys::four();
    assert_eq!(keys.flaw(Message::Decided(keys.certificate(0..3, Commit(VOTE)))), None);
    assert_eq!(keys.flaw(Message::Decided(keys.certificate(0..2, Commit(VOTE)))), Some(Invalid::TooFewSigners));
    let mut padded = keys.certificate(0..3, Commit(VOTE));
    padded.signatures.insert(3, padded.signatures[&0]);
    assert_eq!(keys.flaw(Message::Decided(padded)), Some(Invalid::Signature));
    let short = keys.certificate(0..2, keys.stable(Height(4)).body);
    assert_eq!(keys.flaw(PeerMessage::Stable(short)), Some(Invalid::TooFewSigners));
}

#[test]
fn one_signer_three_times_makes_no_certificate_of_any_kind() {
    let keys = Keys::four();
    let vote = keys.sign(3, Commit(VOTE));
    assert_eq!(Certificate::gather(Epoch::FIRST, &vote.body, [&vote, &vote, &vote], 3), None);
    let thrice = codec::encode(&(0u64, vote.body, vec![(vote.signer, vote.signature); 3]));
    assert!(codec::decode::<Certificate<Commit>>(&thrice).is_err());
    let once = codec::encode(&(0u64, vote.body, vec![(vote.signer, vote.signature)]));
    assert_eq!(codec::decode::<Certificate<Commit>>(&once).unwrap().signatures, BTreeMap::from([(3, vote.signature)]));

    let new_view = |signers: [usize; 3]| {
        let view_changes = signers.map(|signer| keys.view_change(signer, View(1), Height::ZERO, &[])).into();
        keys.flaw(Message::NewView(keys.sign(1, NewView { view: View(1), view_changes, proposals: vec![] })))
    };
    assert!(new_view([0, 1, 3]).is_none() && new_view([3, 3, 3]).is_some() && new_view([1, 3, 3]).is_some());

    let primary_twice = Prepared { prepares: keys.certificate([0, 1], Prepare(VOTE)), ..keys.prepared(VOTE) };
    assert!(keys.flaw(keys.prepared(VOTE)).is_none() && keys.flaw(primary_twice).is_some());
    assert!(keys.flaw(Message::Prepare(keys.sign(0, Prepare(VOTE)))).is_some());
}

#[test]
fn a_view_change_is_refused_for_any_flaw_inside_it() {
    let keys = Keys::four();
    let sound = keys.view_change(3, View(2), Height(4), &[VOTE, Vote { slot: Height(6), view: View(1), ..VOTE }]).body;
    let flaw_after = |spoil: &dyn Fn(&mut ViewChange)| {
        let mut change = sound.clone();
        spoil(&mut change);
        keys.flaw(Message::ViewChange(keys.sign(3, change)))
    };
    let beyond = Vote { slot: Height(4 + keys.0.window() + 1), ..VOTE };
    let spoilers: [&dyn Fn(&mut ViewChange); 11] = [
        &|change| change.stable.as_mut().unwrap().body.height = Height(3),
        &|change| change.stable = Some(keys.certificate(0..2, keys.stable(Height(4)).body)),
        &|change| change.prepared[0].prepares = keys.certificate([1], Prepare(VOTE)),
        &|change| change.prepared[0].prepares = keys.prepared(Vote { digest: Digest([9; 32]), ..VOTE }).prepares,
        &|change| change.prepared[0].prepares.signatures = change.prepared[1].prepares.signatures.clone(),
        &|change| change.prepared[0].proposal = keys.sign(3, PrePrepare(VOTE)),
        &|change| change.prepared[0] = keys.prepared(Vote { slot: Height(4), ..VOTE }),
        &|change| change.prepared[1] = keys.prepared(beyond),
        &|change| change.prepared[1] = keys.prepared(VOTE),
        &|change| change.view = View(1),
        &|change| change.view = View::MAX,
    ];
    assert_eq!(flaw_after(&|_| {}), None);
    for (number, spoil) in spoilers.into_iter().enumerate() {
        assert!(flaw_after(spoil).is_some(), "flaw {number} passed");
    }
    assert!(keys.flaw(Message::Complaints(vec![keys.sign(3, Complaint { view: View::MAX })])).is_some());
}

#[test]
fn a_new_view_needs_its_primary_and_a_quorum_for_that_very_view() {
    let keys = Keys::four();
    let flaw = |signer, views: &[View]| {
        let view_changes =
            views.iter().enumerate().map(|(id, &view)| keys.view_change(id, view, Height::ZERO, &[])).collect();
        keys.flaw(Message::NewView(keys.sign(signer, NewView { view: View(1), view_changes, proposals: vec![] })))
    };
    assert_eq!(flaw(1, &[View(1), View(1), View(1)]), None);
    assert!(
        flaw(2, &[View(1), View(1), View(1)]).is_some()
            && flaw(1, &[View(1), View(1)]).is_some()
            && flaw(1, &[View(1), View(1), View(5)]).is_some()
    );
}

#[test]
fn the_largest_new_view_fits_a_frame_or_the_settings_are_refused() {
    for replicas in 1..=MAX_VOTERS {
        assert_eq!(Membership::new(genesis(&Plan::calm(replicas))).unwrap().check_limits(), Ok(()));
    }
    let keys = Keys::new(&Plan::calm(MAX_VOTERS));
    let slots = keys.0.window() as usize;
    let stable = Some(keys.certificate(0..MAX_VOTERS, keys.stable(Height(4)).body));
    let change = keys.sign(0, ViewChange { view: View(1), stable, prepared: vec![keys.prepared(VOTE); slots] });
    let (view_changes, proposals) =
        (vec![change; keys.0.faults().quorum()], vec![keys.sign(1, PrePrepare(VOTE)); slots]);
    let fullest =
        quorate_sim::stage::pbft(Message::NewView(keys.sign(1, NewView { view: View(1), view_changes, proposals })));
    assert!(codec::encoded_len(&fullest) <= keys.0.largest_new_view());

    let rules = Rules { checkpoint_interval: 64, ..Rules::for_voters(MAX_VOTERS) };
    let too_wide = Membership::new(genesis(&Plan { rules, ..Plan::calm(MAX_VOTERS) })).unwrap();
    assert!(too_wide.check_limits().unwrap_err().contains("checkpoint_interval"));
}

#[test]
fn evidence_holds_only_for_two_genuine_statements_by_one_member_on_one_subject() {
    let keys = Keys::four();
    let against = |signer, vote| Evidence::Commits([keys.sign(3, Commit(VOTE)), keys.sign(signer, Commit(vote))]);
    let other = Vote { digest: Digest([9; 32]), ..VOTE };
    assert_eq!(keys.flaw(against(3, other)), None);
    let innocent = [
        against(3, VOTE),
        against(2, other),
        against(3, Vote { view: View(1), ..other }),
        against(3, Vote { slot: Height(6), ..other }),
    ];
    assert!(innocent.into_iter().all(|evidence| keys.flaw(evidence).is_some()));
    let framed = Signed { signer: 3, ..keys.sign(2, Commit(other)) };
    assert_eq!(keys.flaw(Evidence::Commits([keys.sign(3, Commit(VOTE)), framed])), Some(Invalid::Signature));
}
