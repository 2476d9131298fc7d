//! The one rule for ed25519 signatures: ZIP-215, on keys of prime order.
//!
//! Both checks multiply by the cofactor, so they give the same verdict on every signature.
//! ed25519-dalek's own checks do not, and a signer could use that to make one replica count a
//! vote that another rejects.

use std::collections::BTreeMap;

use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::traits::{IsIdentity, VartimeMultiscalarMul};
use curve25519_dalek::{EdwardsPoint, Scalar};
use rand::CryptoRng;
use sha2::{Digest as _, Sha512};

/// A public key that is canonical and of prime order.
#[derive(Clone, Copy)]
pub struct Key {
    bytes: [u8; 32],
    point: EdwardsPoint,
}

impl Key {
    pub fn admit(bytes: &[u8; 32]) -> Option<Self> {
        Some(Self { bytes: *bytes, point: CompressedEdwardsY(*bytes).decompress_nist_full()? })
    }
}

/// A signature taken apart. It is valid when 8(sB - kA - R) is the identity.
pub struct Equation {
    key: Key,
    r: EdwardsPoint,
    s: Scalar,
    k: Scalar,
}

impl Equation {
    /// `None` if R is off the curve or s is not reduced.
    pub fn new(key: Key, message: &[u8], signature: &[u8; 64]) -> Option<Self> {
        let (r_bytes, s_bytes) = (signature.first_chunk()?, signature.last_chunk()?);
        let hash = Sha512::new().chain_update(r_bytes).chain_update(key.bytes).chain_update(message).finalize();
        Some(Self {
            key,
            r: CompressedEdwardsY(*r_bytes).decompress()?,
            s: Scalar::from_canonical_bytes(*s_bytes).into_option()?,
            k: Scalar::from_bytes_mod_order_wide(&hash.into()),
        })
    }

    pub fn holds(&self) -> bool {
        let expected = EdwardsPoint::vartime_double_scalar_mul_basepoint(&self.k, &-self.key.point, &self.s);
        (expected - self.r).mul_by_cofactor().is_identity()
    }
}

/// Checks a random weighted sum of the equations. A bad one passes with probability 2^-128.
pub fn all_hold(equations: &[Equation], rng: &mut impl CryptoRng) -> bool {
    if equations.len() < 2 {
        return equations.iter().all(Equation::holds);
    }
    let mut base_weight = Scalar::ZERO;
    let mut by_key: BTreeMap<[u8; 32], (Scalar, EdwardsPoint)> = BTreeMap::new();
    let mut terms = Vec::with_capacity(equations.len() + 2);
    for equation in equations {
        let weight = Scalar::from(u128::from(rng.next_u64()) << 64 | u128::from(rng.next_u64()));
        base_weight -= weight * equation.s;
        by_key.entry(equation.key.bytes).or_insert((Scalar::ZERO, equation.key.point)).0 += weight * equation.k;
        terms.push((weight, equation.r));
    }
    terms.extend(by_key.into_values());
    terms.push((base_weight, ED25519_BASEPOINT_POINT));
    let sum = EdwardsPoint::vartime_multiscalar_mul(terms.iter().map(|t| t.0), terms.iter().map(|t| t.1));
    sum.mul_by_cofactor().is_identity()
}
