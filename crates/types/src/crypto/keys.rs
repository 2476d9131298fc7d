//! ed25519 keys, and the text forms in which people keep them.

use std::fmt;
use std::str::FromStr;

use borsh::{BorshDeserialize, BorshSerialize};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signer as _, SigningKey};

use super::{Digest, zip215};
use crate::text::stray_character;

const BEGIN: &str = "-----BEGIN PRIVATE KEY-----";
const END: &str = "-----END PRIVATE KEY-----";

/// An ed25519 public key. Its text form is 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct PublicKey(
    /// As RFC 8032 encodes it.
    pub [u8; 32],
);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Signature(pub [u8; 64]);

/// An ed25519 private key.
#[derive(Clone)]
pub struct SecretKey(SigningKey);

/// Text that does not hold a usable key.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The text says what is wrong with it.
    #[error("not an unencrypted ed25519 private key in PKCS#8 PEM form ({0})")]
    NotPem(String),
    /// A public key is not 64 hexadecimal digits.
    #[error("a public key is 64 hexadecimal digits")]
    NotHex,
    /// No key that was made in the usual way is like this public key.
    #[error("not a sound ed25519 public key: it is off the curve, non-canonical, or has a small-order part")]
    Unsound,
}

impl SecretKey {
    /// The seed must be 32 secret, random bytes.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    /// Reads what `openssl genpkey -algorithm ed25519` writes, however an editor has saved it since.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
        let tidy = lines.collect::<Vec<_>>().join("\n");
        let not_pem = |cause: &dyn fmt::Display| {
            KeyError::NotPem(stray_character(&tidy).map_or(cause.to_string(), |stray| format!("it has {stray}")))
        };
        // OpenSSL may write a description, or the public key, before or after it.
        let block = match tidy.split(BEGIN).collect::<Vec<_>>()[..] {
            [""] => return Err(not_pem(&"it is empty")),
            [_, after] => after.split_inclusive(END).next().unwrap_or_default(),
            [_] => return Err(not_pem(&format_args!("it lacks the line {BEGIN}"))),
            _ => return Err(not_pem(&"it holds more than one key")),
        };
        SigningKey::from_pkcs8_pem(&format!("{BEGIN}{block}")).map(Self).map_err(|error| not_pem(&error))
    }

    /// Unencrypted PKCS#8, which OpenSSL reads.
    pub fn to_pem(&self) -> String {
        self.pkcs8().to_pkcs8_pem(LineEnding::LF).expect("a key always encodes").to_string()
    }

    #[doc(hidden)]
    pub fn to_der(&self) -> Vec<u8> {
        self.pkcs8().to_pkcs8_der().expect("a key always encodes").as_bytes().to_vec()
    }

    /// Without the public half: OpenSSL 3.0 refuses the PKCS#8 version that holds it.
    fn pkcs8(&self) -> KeypairBytes {
        KeypairBytes { secret_key: self.0.to_bytes(), public_key: None }
    }

    /// The half that may be handed out.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    #[doc(hidden)]
    pub fn sign(&self, digest: &Digest) -> Signature {
        Signature(self.0.sign(&digest.0).to_bytes())
    }

    /// A secret for another purpose that survives a restart and reveals nothing about this key.
    #[doc(hidden)]
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, self.0.as_bytes())
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretKey(of {:?})", self.public())
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.trim(), &mut bytes).map_err(|_| KeyError::NotHex)?;
        zip215::Key::admit(&bytes).map(|_| Self(bytes)).ok_or(KeyError::Unsound)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.8}")
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..4]))
    }
}
