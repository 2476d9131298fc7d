//! Digests, keys, signatures and certificates.
//!
//! Only this module can check a signature, and [`Verified`] is the proof that it has.

mod digest;
mod keys;
pub mod lthash;
pub mod merkle;
mod signed;
#[cfg(test)]
mod tests;
mod verifier;
pub mod zip215;

pub use digest::{Digest, Domain};
pub use keys::{KeyError, PublicKey, SecretKey, Signature, Token};
pub use signed::{Certificate, Signed, Signer, Statement};
pub use verifier::{Claim, Claims, Helper, Invalid, Verifiable, Verified, Verifier, verify_singly};
