//! Serves HTTP, with or without TLS, to a bounded number of connections, and closes those that are slow to ask.

mod authority;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use quorate_client::config::read_text;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

/// It also bounds how long a connection may idle between requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

const MAX_STREAMS: u32 = 16_384;
const STREAM_WINDOW: u32 = 256 * 1024;
const CONNECTION_WINDOW: u32 = 16 * 1024 * 1024;
const HTTP_2: &[u8] = b"h2";

/// It is made again at each SIGHUP, so that a certificate can be renewed with no restart.
#[derive(Clone)]
pub struct Tls {
    make: Arc<dyn Fn() -> Result<ServerConfig, String> + Send + Sync>,
    acceptor: TlsAcceptor,
}

/// Each in PEM.
pub struct TlsTexts {
    /// The server's own comes first.
    pub certificates: String,
    pub key: String,
    /// With this, every client needs a certificate from it, and may use TLS 1.2 and HTTP/2, as etcd's clients do.
    pub client_authority: Option<String>,
}

fn certificates_in(text: &str, what: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    chain.ok().filter(|chain| !chain.is_empty()).ok_or(format!("the {what} holds no sound PEM certificate"))
}

impl TlsTexts {
    fn config(&self) -> Result<ServerConfig, String> {
        let chain = certificates_in(&self.certificates, "first")?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .map_err(|_| "the second holds no unencrypted PEM private key")?;
        let provider = Arc::new(aws_lc_rs::default_provider());
        let (mut versions, mut protocols) = (vec![&rustls::version::TLS13], Vec::new());
        let mut verifier = WebPkiClientVerifier::no_client_auth();
        if let Some(authority) = &self.client_authority {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates_in(authority, "third")?);
            let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            verifier = builder.build().map_err(|error| error.to_string())?;
            versions.push(&rustls::version::TLS12);
            protocols = vec![HTTP_2.into(), b"http/1.1".into()];
        }
        let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(&versions);
        let config =
            builder.and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key));
        let mut config = config.map_err(|error| error.to_string())?;
        config.alpn_protocols = protocols;
        Ok(config)
    }
}

impl Tls {
    fn new(make: Arc<dyn Fn() -> Result<ServerConfig, String> + Send + Sync>) -> Result<Self, String> {
        Ok(Self { acceptor: Arc::new(make()?).into(), make })
    }

    pub fn fixed(texts: TlsTexts) -> Result<Self, String> {
        Self::new(Arc::new(move || texts.config()))
    }

    /// The files of [`TlsTexts`].
    pub fn load(certificates: PathBuf, key: PathBuf, client_authority: Option<PathBuf>) -> Result<Self, String> {
        Self::new(Arc::new(move || {
            let read = |file: &PathBuf| read_text(file).map_err(|error| error.to_string());
            let files =
                [&certificates, &key].into_iter().chain(&client_authority).map(|file| file.display().to_string());
            let client_authority = client_authority.as_ref().map(read).transpose()?;
            let texts = TlsTexts { certificates: read(&certificates)?, key: read(&key)?, client_authority };
            texts
                .config()
                .map_err(|cause| format!("cannot serve TLS with {}: {cause}", Vec::from_iter(files).join(" and ")))
        }))
    }

    fn reload(&mut self) {
        match Self::new(self.make.clone()) {
            Ok(renewed) => *self = renewed,
            Err(cause) => tracing::warn!("keeping the old certificate: {cause}"),
        }
    }
}

/// Its streams may be quiet for ever, so a ping shows whether the client is still there.
async fn multiplex(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router) {
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new()).keep_alive_interval(HEADER_TIMEOUT).keep_alive_timeout(HEADER_TIMEOUT);
    http.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
    http.max_concurrent_streams(MAX_STREAMS).max_pending_accept_reset_streams(MAX_STREAMS as usize);
    let _ = http.serve_connection(TokioIo::new(authority::tolerant(stream)), TowerToHyperService::new(routes)).await;
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await;
}

/// Further connections wait in the kernel's queue.
pub fn serve(
    listener: std::net::TcpListener,
    mut tls: Option<Tls>,
    routes: Router,
    connections: usize,
) -> io::Result<impl Future<Output = ()>> {
    listener.set_nonblocking(true)?;
    let (mut listener, places) = (TcpListener::from_std(listener)?, Arc::new(Semaphore::new(connections)));
    let mut hangups = signal(SignalKind::hangup())?;
    Ok(async move {
        while let Ok(place) = places.clone().acquire_owned().await {
            let (stream, _) = tokio::select! {
                biased;
                _ = hangups.recv() => {
                    tls.iter_mut().for_each(Tls::reload);
                    continue;
                }
                accepted = Listener::accept(&mut listener) => accepted,
            };
            let _ = stream.set_nodelay(true);
            let (tls, routes) = (tls.clone(), routes.clone());
            tokio::spawn(async move {
                match tls {
                    None => converse(stream, routes).await,
                    Some(tls) => match tokio::time::timeout(HEADER_TIMEOUT, tls.acceptor.accept(stream)).await {
                        Ok(Ok(stream)) if stream.get_ref().1.alpn_protocol() == Some(HTTP_2) => {
                            multiplex(stream, routes).await
                        }
                        Ok(Ok(stream)) => converse(stream, routes).await,
                        Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
                        Err(_) => {}
                    },
                }
                drop(place);
            });
        }
    })
}
