//! The signature rule, member lists, key files and Merkle proofs.

use std::collections::HashSet;

use curve25519_dalek::constants::EIGHT_TORSION;
use curve25519_dalek::{EdwardsPoint, Scalar};
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use sha2::{Digest, Sha512};

use crate::crypto::merkle::{self, Frontier, Tree};
use crate::crypto::zip215::{self, Equation, Key};
use crate::crypto::{PublicKey, SecretKey, Verifier};
use crate::membership::Membership;
use crate::message::{BatchBuilder, Operations, Request};
use crate::testing::{genesis, key};
use crate::{Timestamp, codec};

const MESSAGE: &[u8] = b"message";

/// A signature whose R has this added to it. Verifiers that skip the cofactor disagree about these.
fn signature_with(offset: EdwardsPoint) -> ([u8; 32], [u8; 64]) {
    let (secret, nonce) = (Scalar::from(1234u32), Scalar::from(5678u32));
    let (public, r) =
        (EdwardsPoint::mul_base(&secret).compress().0, (EdwardsPoint::mul_base(&nonce) + offset).compress().0);
    let challenge = Sha512::new().chain_update(r).chain_update(public).chain_update(MESSAGE).finalize();
    let s = nonce + Scalar::from_bytes_mod_order_wide(&challenge.into()) * secret;
    (public, [r, s.to_bytes()].concat().try_into().unwrap())
}

#[test]
fn single_and_batch_checks_agree_with_an_independent_zip215_verifier_on_every_run() {
    let mut cases: Vec<_> = EIGHT_TORSION.into_iter().map(signature_with).collect();
    let (public, plain) = cases[0];
    cases.push(signature_with(EdwardsPoint::mul_base(&Scalar::ONE)));
    cases.extend((0..512).step_by(7).map(|bit| {
        let mut flipped = plain;
        flipped[bit / 8] ^= 1 << (bit % 8);
        (public, flipped)
    }));
    let equation = |signature| Equation::new(Key::admit(&public).unwrap(), MESSAGE, &signature);
    for (number, (_, signature)) in cases.into_iter().enumerate() {
        let oracle = ed25519_consensus::VerificationKey::try_from(public).unwrap();
        let valid = oracle.verify(&signature.into(), MESSAGE).is_ok();
        assert_eq!(valid, number < EIGHT_TORSION.len());
        assert_eq!(equation(signature).is_some_and(|equation| equation.holds()), valid);
        for seed in 0..8 {
            let batch: Option<Vec<_>> = [plain, signature, plain].into_iter().map(equation).collect();
            assert_eq!(
                batch.is_some_and(|batch| zip215::all_hold(&batch, &mut ChaCha20Rng::seed_from_u64(seed))),
                valid
            );
        }
    }
}

#[test]
fn a_forged_request_costs_its_sender_its_batch_and_nobody_else_anything() {
    let members = Membership::new(genesis(4)).unwrap();
    let sign =
        |nonce| Request::sign(members.cluster(), &key("client", 0), [nonce; 16], Timestamp(1), Operations::default());
    let mut requests: Vec<_> = (0..5).map(sign).collect();
    let mut bytes = codec::encode(&requests[2]);
    bytes[70] ^= 1;
    requests[2] = codec::decode(&bytes).unwrap();
    let verdicts = Verifier::new([3; 32]).verify_all(&members, [0, 1, 1, 2, 0].into_iter().zip(requests).collect());
    assert_eq!(Vec::from_iter(verdicts.iter().map(|(_, verdict)| verdict.is_ok())), [true, false, false, true, true]);
}

#[test]
fn a_batch_in_pieces_hides_no_forgery_and_only_true_signatures_are_remembered() {
    let members = Membership::new(genesis(4)).unwrap();
    let sign =
        |nonce| Request::sign(members.cluster(), &key("client", 0), [nonce; 16], Timestamp(1), Operations::default());
    let (requests, mut verifier) =
        (Vec::from_iter((0..200).map(sign)), Verifier::new([3; 32]).helped_by(HashSet::new()));
    verifier.most_pieces = 3;
    let mut passes = |requests: &[Request]| {
        let (mut builder, before) = (BatchBuilder::default(), verifier.checked());
        assert!(requests.iter().all(|request| builder.add(request)));
        (verifier.verify(&members, builder.build(0, Timestamp::ZERO)).is_ok(), verifier.checked() - before)
    };
    let forged_at = |place: usize| {
        let mut requests = requests.clone();
        requests[place] = Request::signed(requests[place].content().clone(), sign(255).signature());
        requests
    };
    (0..requests.len()).for_each(|place| assert_eq!(passes(&forged_at(place)), (false, 200), "at {place}"));
    assert_eq!([passes(&requests), passes(&requests), passes(&forged_at(0))], [(true, 200), (true, 0), (false, 1)]);
}

#[test]
fn a_member_list_with_a_weak_or_repeated_key_is_refused() {
    let mixed_order = EdwardsPoint::mul_base(&Scalar::ONE) + EIGHT_TORSION[1];
    let weak =
        EIGHT_TORSION.into_iter().chain([mixed_order]).map(|point| (PublicKey(point.compress().0), "not a sound"));
    for (bad, cause) in weak.chain([(key("replica", 0).public(), "same key")]) {
        let mut founding = genesis(4);
        founding.voters.insert(3, bad);
        assert!(Membership::new(founding).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn a_key_file_survives_the_ways_that_editors_save_it() {
    let (original, pem) = (key("client", 0).public(), key("client", 0).to_pem());
    for saved in [pem.replace('\n', "\r\n"), format!("\u{feff}{pem}"), format!("\n  {}", pem.replace('\n', "  \n\n"))] {
        assert_eq!(SecretKey::from_pem(&saved).unwrap().public(), original);
    }
    assert!(SecretKey::from_pem(&pem[..40]).is_err());
}

#[test]
fn a_merkle_path_proves_its_own_leaf_and_place_and_the_frontier_keeps_the_same_root() {
    let (mut frontier, mut edges) = (Frontier::default(), Vec::new());
    for count in 1..=33u64 {
        let leaves: Vec<_> = (0..count).map(|number| merkle::leaf(&number)).collect();
        let tree = Tree::new(leaves.clone());
        edges.push(frontier.clone());
        frontier.push(leaves[count as usize - 1]);
        assert!(frontier.is_edge_of(count, tree.root()) && !frontier.is_edge_of(count + 1, tree.root()));
        for (index, &leaf) in (0..).zip(&leaves) {
            let path = tree.path(index as usize);
            let proves = |leaf, index| merkle::root_from_path(leaf, index, count, &path) == Some(tree.root());
            assert!(proves(leaf, index) && !proves(leaf, index + 1) && !proves(merkle::leaf(&count), index));
            let unless_pruned =
                |at| if at < index { Err(at) } else { Ok((edges[at as usize].clone(), leaves[at as usize])) };
            assert_eq!(merkle::path_from_edges(index, count, unless_pruned), Ok(path));
        }
    }
}

#[test]
fn a_short_values_digest_is_the_same_either_way() {
    for bytes in (0..600).map(|length| vec![7u8; length]) {
        let (domain, of) = (super::Domain::StateEntry, super::Digest::of);
        assert_eq!(super::Digest::of_short(domain, &bytes), of(domain, &bytes));
    }
}

#[test]
fn digests_are_in_the_order_of_their_bytes() {
    let all = Vec::from_iter(
        (0..32).flat_map(|place| [1, 128].map(|byte| std::array::from_fn(|at| if at == place { byte } else { 7 }))),
    );
    for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
        assert_eq!(super::Digest(*a).cmp(&super::Digest(*b)), a.cmp(b));
    }
}
