//! Serves HTTP, with or without TLS, to a bounded number of connections, and closes those that are slow to ask.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use quorate_client::config::read_text;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

/// It also bounds how long a connection may idle between requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

/// A certificate that is read again at each SIGHUP, so that it can be renewed with no restart.
#[derive(Clone)]
pub struct Tls {
    /// The certificates' and the key's.
    files: Arc<[PathBuf; 2]>,
    acceptor: TlsAcceptor,
}

impl Tls {
    /// Both in PEM, with the server's own certificate first.
    pub fn load(files: [PathBuf; 2]) -> Result<Self, String> {
        let [certificates, key] = files.each_ref().map(|file| read_text(file).map_err(|error| error.to_string()));
        let acceptor = Self::acceptor(&certificates?, &key?).map_err(|cause| {
            format!("cannot serve TLS with {} and {}: {cause}", files[0].display(), files[1].display())
        })?;
        Ok(Self { files: Arc::new(files), acceptor })
    }

    fn reload(&mut self) {
        match Self::load((*self.files).clone()) {
            Ok(renewed) => *self = renewed,
            Err(cause) => tracing::warn!("keeping the old certificate: {cause}"),
        }
    }

    fn acceptor(certificates: &str, key: &str) -> Result<TlsAcceptor, String> {
        let chain = CertificateDer::pem_slice_iter(certificates.as_bytes()).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or("the first holds no sound PEM certificate")?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| "the second holds no unencrypted PEM private key")?;
        let config = rustls::ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_protocol_versions(&[&rustls::version::TLS13])
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        config.map(|config| Arc::new(config).into()).map_err(|error| error.to_string())
    }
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
                    Some(tls) => {
                        if let Ok(Ok(stream)) = tokio::time::timeout(HEADER_TIMEOUT, tls.acceptor.accept(stream)).await
                        {
                            converse(stream, routes).await;
                        }
                    }
                }
                drop(place);
            });
        }
    })
}
