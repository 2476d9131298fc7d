//! Listens on a port, and admits connections at a bounded cost.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Endpoint, EndpointConfig, Incoming, ServerConfig};
use quorate_types::crypto::{PublicKey, SecretKey};
use quorate_types::limits::{KIB, MIB};
use quorate_types::membership::ClusterTag;
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::connection_ids::ConnectionIds;
use crate::dial::{HANDSHAKE_TIMEOUT, Link};
use crate::handshake_limiter::{Admission, HandshakeLimiter};
use crate::{CloseReason, Hello, Port, endpoint, tls};

const MAX_UNANSWERED_DIALS: usize = 1024;

pub fn listen(port: Port, address: SocketAddr, key: &SecretKey) -> io::Result<Endpoint> {
    let tls = QuicServerConfig::try_from(tls::server(port, key)).expect("the provider has QUIC's cipher");
    let mut server = ServerConfig::with_crypto(Arc::new(tls));
    server
        .transport_config(endpoint::transport(port, true))
        .max_incoming(MAX_UNANSWERED_DIALS)
        .incoming_buffer_size(16 * KIB as u64)
        .incoming_buffer_size_total(4 * MIB as u64);

    // With these two keys unchanged, a restarted process resets its old connections at their next packet.
    let secret = |purpose: &str| key.derive(&format!("{} {purpose}", port.protocol()));
    let reset_key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, &secret("stateless reset"));
    let id_key = secret("connection ids");
    let mut config = EndpointConfig::new(Arc::new(reset_key));
    config.cid_generator(move || Box::new(ConnectionIds(id_key)));
    endpoint::bind(address, config, Some(server))
}

/// Runs `serve` for each caller that proves a key which the port admits.
pub async fn accept<F: Future<Output = ()> + Send>(
    (endpoint, limiter): (Endpoint, Arc<HandshakeLimiter>),
    port: Port,
    cluster: ClusterTag,
    judge: impl Fn(&PublicKey) -> Result<(), CloseReason> + Clone + Send + 'static,
    serve: impl Fn(PublicKey, Link) -> F + Clone + Send + 'static,
) {
    while let Some(incoming) = endpoint.accept().await {
        let pass = match limiter.admit(incoming.remote_address().ip(), incoming.remote_address_validated()) {
            Admission::Granted(pass) => pass,
            Admission::MustProveAddress => {
                let _ = incoming.retry();
                continue;
            }
            Admission::Denied => {
                incoming.ignore();
                continue;
            }
        };
        let (judge, serve) = (judge.clone(), serve.clone());
        tokio::spawn(async move {
            let admitted = timeout(2 * HANDSHAKE_TIMEOUT, admit(incoming, port, cluster, judge)).await;
            let Ok(Some((key, link))) = admitted else { return pass.came_to_nothing() };
            drop(pass);
            serve(key, link).await;
        });
    }
}

/// Stands in for a stopped replica's peer port, and returns those of these keys that dial it in time. None gets a link.
pub async fn callers(
    address: SocketAddr,
    (cluster, key): (ClusterTag, &SecretKey),
    wanted: BTreeSet<PublicKey>,
    patience: Duration,
) -> io::Result<BTreeSet<PublicKey>> {
    let (endpoint, heard) = (listen(Port::Peers, address, key)?, Arc::new(watch::Sender::new(BTreeSet::new())));
    let (mut so_far, count, record) = (heard.subscribe(), wanted.len(), heard.clone());
    let judge = move |key: &PublicKey| {
        record.send_modify(|heard| heard.extend(wanted.get(key)));
        Err(CloseReason::Full)
    };
    tokio::select! {
        () = accept((endpoint.clone(), Arc::default()), Port::Peers, cluster, judge, |_, _| async {}) => {}
        _ = timeout(patience, so_far.wait_for(|heard| heard.len() == count)) => {}
    }
    endpoint.close(0u8.into(), b"");
    Ok(heard.borrow().clone())
}

async fn admit(
    incoming: Incoming,
    port: Port,
    cluster: ClusterTag,
    judge: impl Fn(&PublicKey) -> Result<(), CloseReason>,
) -> Option<(PublicKey, Link)> {
    let connection = incoming.await.ok()?;
    let identity = connection.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?;
    let key = tls::key_in(identity.first()?)?;
    let verdict = judge(&key);
    let (hello, mut streams, mut wire_version) = (Hello::new(cluster), Vec::new(), 0);
    for _ in 0..port.streams() {
        let (send, mut receive) = connection.accept_bi().await.ok()?;
        let greeted = hello.receive(&mut receive).await?.map(|agreed| wire_version = agreed);
        if let Err(close_reason) = greeted.and(verdict) {
            match (close_reason, verdict) {
                (CloseReason::OtherVersion, Ok(())) => tracing::warn!("turned away key {key:.8}: {close_reason}"),
                _ => tracing::debug!("turned away {} with key {key:.8}: {close_reason:?}", connection.remote_address()),
            }
            close_reason.close(&connection, "");
            return None;
        }
        streams.push((send, receive));
    }
    hello.send(&mut streams[0].0).await?;
    Some((key, Link { connection, streams, wire_version }))
}
