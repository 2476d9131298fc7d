//! TLS 1.3 with raw public keys (RFC 7250) in place of certificates.
//!
//! Resumption is off, since a ticket would bring an identity back without the verifier seeing it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use quorate_types::crypto::{PublicKey, SecretKey};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, Signer, SigningKey};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureAlgorithm, SignatureScheme};

use crate::Port;

/// The DER of an ed25519 SubjectPublicKeyInfo, up to the key (RFC 8410).
const KEY_INFO_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

const TOKEN_REST: u32 = 8;
const MAX_TOKEN_DEBT: Duration = Duration::from_secs(4);

pub fn key_in(key_info: &[u8]) -> Option<PublicKey> {
    key_info.strip_prefix(&KEY_INFO_PREFIX)?.try_into().ok().map(PublicKey)
}

pub fn client(port: Port, own: &SecretKey, server: PublicKey) -> rustls::ClientConfig {
    let mut config = rustls::ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_protocol_versions(&[&rustls::version::TLS13])
        .expect("the provider has TLS 1.3")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pinned(Some(server))))
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(identity(own, false))));
    config.alpn_protocols = vec![port.protocol().into()];
    config.resumption = Resumption::disabled();
    config
}

/// Any key may finish the handshake. The caller judges it afterwards, since the members change.
pub fn server(port: Port, own: &SecretKey) -> rustls::ServerConfig {
    use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};

    let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_protocol_versions(&[&rustls::version::TLS13])
        .expect("the provider has TLS 1.3")
        .with_client_cert_verifier(Arc::new(Pinned(None)))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(identity(own, own.is_in_token()))));
    config.alpn_protocols = vec![port.protocol().into()];
    config.send_tls13_tickets = 0;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config
}

fn identity(key: &SecretKey, is_rationed: bool) -> Arc<CertifiedKey> {
    let key_info = [&KEY_INFO_PREFIX[..], &key.public().0].concat();
    Arc::new(CertifiedKey::new(
        vec![CertificateDer::from(key_info)],
        Arc::new(OwnKey { key: key.clone(), rested_at: is_rationed.then(|| Arc::new(Mutex::new(Instant::now()))) }),
    ))
}

#[derive(Clone, Debug)]
struct OwnKey {
    key: SecretKey,
    /// A listener signs before it knows who calls. So it rests a token, which must sign votes too, until this time.
    rested_at: Option<Arc<Mutex<Instant>>>,
}

impl SigningKey for OwnKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SignatureScheme::ED25519).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ED25519
    }
}

impl Signer for OwnKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let (began, mut rested_at) =
            (Instant::now(), self.rested_at.as_ref().map(|it| it.lock().expect("nothing panics while it is held")));
        if rested_at.as_deref().is_some_and(|&at| at > began + MAX_TOKEN_DEBT) {
            return Err(Error::General("the token is busy".into()));
        }
        let signature =
            self.key.try_sign(message).inspect_err(|why| tracing::warn!("the key's token does not sign: {why}"));
        rested_at.iter_mut().for_each(|at| **at = began.max(**at) + TOKEN_REST * began.elapsed());
        signature.map(|signature| signature.0.into()).map_err(Error::General)
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ED25519
    }
}

#[derive(Debug)]
struct Pinned(Option<PublicKey>);

impl Pinned {
    fn admit(&self, key_info: &CertificateDer<'_>, chain: &[CertificateDer<'_>]) -> Result<(), Error> {
        let key = key_in(key_info).filter(|key| self.0.is_none_or(|pinned| pinned == *key));
        if key.is_some() && chain.is_empty() { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// rustls asks for the same four methods from both kinds of verifier.
macro_rules! proof_of_possession {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key_info: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
            let key_info = SubjectPublicKeyInfoDer::from(key_info.as_ref());
            verify_tls13_signature_with_raw_key(message, &key_info, signature, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        key_info: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.admit(key_info, chain).map(|()| ServerCertVerified::assertion())
    }

    proof_of_possession!();
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key_info: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.admit(key_info, chain).map(|()| ClientCertVerified::assertion())
    }

    proof_of_possession!();
}
