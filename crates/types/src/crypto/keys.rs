//! ed25519 keys, and the text forms in which people keep them.

use std::cmp::Ordering;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signer as _, SigningKey, VerifyingKey};

use super::{Digest, zip215};
use crate::text::stray_character;

const BEGIN: &str = "-----BEGIN PRIVATE KEY-----";
const END: &str = "-----END PRIVATE KEY-----";

/// An ed25519 public key. Its text form is 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct PublicKey(
    /// As RFC 8032 encodes it.
    pub [u8; 32],
);

impl Ord for PublicKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        Digest(self.0).cmp(&Digest(other.0))
    }
}

impl PartialOrd for PublicKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Signature(pub [u8; 64]);

/// An ed25519 private key, in memory or in a PKCS#11 token.
#[derive(Clone)]
pub struct SecretKey(Holder);

#[derive(Clone)]
enum Holder {
    Memory(Arc<SigningKey>),
    Token { token: Arc<dyn Token>, public: PublicKey, secret: [u8; 32] },
}

/// A device that signs with a key which it never gives out.
pub trait Token: Send + Sync + UnwindSafe + RefUnwindSafe {
    fn sign(&self, message: &[u8]) -> Result<[u8; 64], String>;
    /// What names the key.
    fn uri(&self) -> &str;
}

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
        Self(Holder::Memory(Arc::new(SigningKey::from_bytes(&seed))))
    }

    /// The token's signature of a fixed text stands in for the seed in [`Self::derive`]. That text is neither a digest
    /// nor part of a TLS handshake, so nobody else ever gets its signature.
    #[doc(hidden)]
    pub fn in_token(token: Arc<dyn Token>, public: PublicKey) -> Result<Self, String> {
        const TEXT: &[u8] = b"Quorate derives this key's other secrets from the signature of this text.";
        let (signature, key) = (token.sign(TEXT)?, VerifyingKey::from_bytes(&public.0));
        if !key.is_ok_and(|key| key.verify_strict(TEXT, &ed25519_dalek::Signature::from_bytes(&signature)).is_ok()) {
            return Err("its signatures are not by the public key that the token keeps beside it".into());
        }
        if token.sign(TEXT)? != signature {
            return Err("it signs one text in two ways, which ed25519 does not".into());
        }
        Ok(Self(Holder::Token { token, public, secret: *blake3::hash(&signature).as_bytes() }))
    }

    /// Unencrypted PKCS#8.
    #[doc(hidden)]
    pub fn from_der(bytes: &[u8]) -> Result<Self, KeyError> {
        let key = SigningKey::from_pkcs8_der(bytes).map_err(|error| KeyError::NotPem(error.to_string()))?;
        Ok(Self::from_seed(key.to_bytes()))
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
        SigningKey::from_pkcs8_pem(&format!("{BEGIN}{block}"))
            .map(|key| Self::from_seed(key.to_bytes()))
            .map_err(|error| not_pem(&error))
    }

    /// What a key file holds: unencrypted PKCS#8, which OpenSSL reads, or the URI of a key in a token.
    pub fn to_pem(&self) -> String {
        match &self.0 {
            // Without the public half: OpenSSL 3.0 refuses the PKCS#8 version that holds it.
            Holder::Memory(key) => KeypairBytes { secret_key: key.to_bytes(), public_key: None }
                .to_pkcs8_pem(LineEnding::LF)
                .expect("a key always encodes")
                .to_string(),
            Holder::Token { token, .. } => format!("{}\n", token.uri()),
        }
    }

    /// The half that may be handed out.
    pub fn public(&self) -> PublicKey {
        match &self.0 {
            Holder::Memory(key) => PublicKey(key.verifying_key().to_bytes()),
            Holder::Token { public, .. } => *public,
        }
    }

    #[doc(hidden)]
    pub fn is_in_token(&self) -> bool {
        matches!(self.0, Holder::Token { .. })
    }

    /// Only a token can fail.
    #[doc(hidden)]
    pub fn try_sign(&self, message: &[u8]) -> Result<Signature, String> {
        match &self.0 {
            Holder::Memory(key) => Ok(Signature(key.sign(message).to_bytes())),
            Holder::Token { token, .. } => token.sign(message).map(Signature),
        }
    }

    /// A replica that cannot sign must stop, so this panics if its token fails.
    #[doc(hidden)]
    pub fn sign(&self, digest: &Digest) -> Signature {
        self.try_sign(&digest.0).unwrap_or_else(|cause| panic!("the key's token does not sign: {cause}"))
    }

    /// A secret for another purpose that survives a restart and reveals nothing about this key.
    #[doc(hidden)]
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        match &self.0 {
            Holder::Memory(key) => blake3::derive_key(purpose, key.as_bytes()),
            Holder::Token { secret, .. } => blake3::derive_key(purpose, secret),
        }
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
