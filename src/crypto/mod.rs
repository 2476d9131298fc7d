//! Digests, keys, signatures and certificates.
//!
//! Only this module can check a signature, and [`Verified`] is the proof that it has.

mod digest;
mod keys;
pub mod lattice;
mod membership;
pub mod merkle;
mod signed;
mod verifier;
pub mod zip215;

pub use digest::{Digest, Domain};
pub use keys::{KeyError, PublicKey, SecretKey, Signature};
pub use membership::{ClientPolicy, ClusterTag, Genesis, Lease, Membership, Mode, Rules};
pub use signed::{Certificate, Signed, Signer, Statement};
pub use verifier::{Claim, Claims, Invalid, Verifiable, Verified, Verifier};
