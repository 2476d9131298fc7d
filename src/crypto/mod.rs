//! Digests, keys, signatures and certificates.
//!
//! Only this module can check a signature, and [`Verified`] is the proof that it has.

mod charter;
mod digest;
mod genesis;
mod keys;
pub mod lattice;
mod membership;
pub mod merkle;
mod signed;
mod verifier;
pub mod zip215;

pub use charter::{Charter, CharterError};
pub use digest::{Digest, Domain};
pub use genesis::{ClientPolicy, ClusterTag, Genesis, Lease, Mode, Origin, Rules, RulesError};
pub use keys::{KeyError, PublicKey, SecretKey, Signature};
pub use membership::Membership;
pub use signed::{Certificate, Signed, Signer, Statement};
pub use verifier::{Claim, Claims, Helper, Invalid, Verifiable, Verified, Verifier, verify_singly};
