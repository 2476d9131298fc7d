//! Serves HTTP to a bounded number of connections, and closes those that are slow to ask.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// It also bounds how long a connection may idle between requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

/// Further connections wait in the kernel's queue.
pub fn serve(
    listener: std::net::TcpListener,
    routes: Router,
    connections: usize,
) -> io::Result<impl Future<Output = ()>> {
    listener.set_nonblocking(true)?;
    let (mut listener, places) = (TcpListener::from_std(listener)?, Arc::new(Semaphore::new(connections)));
    Ok(async move {
        while let Ok(place) = places.clone().acquire_owned().await {
            let (stream, _) = Listener::accept(&mut listener).await;
            let _ = stream.set_nodelay(true);
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIMEOUT)
                .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
            tokio::spawn(async move { (connection.await, drop(place)) });
        }
    })
}
