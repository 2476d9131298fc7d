//! `/metrics`, `/healthz` and `/readyz`. They read what the last tick left, and never wait for the replica.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use quorate_net::PeerPort;
use tokio::sync::watch;

use super::disk_usage::DiskUsage;
use super::metrics::{Metrics, Reading};
use crate::http::{self, Tls};
use crate::store::free_bytes;

const MAX_CONNECTIONS: usize = 32;

pub struct Probes {
    pub metrics: Arc<Metrics>,
    pub peers: Arc<PeerPort>,
    pub usage: watch::Receiver<Option<DiskUsage>>,
    pub data: PathBuf,
    pub min_free_bytes: u64,
    /// With no tick for this long, the replica's loop has stopped turning.
    pub patience: Duration,
}

type Answer = (StatusCode, String);

impl Probes {
    pub fn serve(self, address: &str, tls: Option<Tls>) -> io::Result<()> {
        let render = async |State(probes): State<Arc<Self>>| {
            let disk = [free_bytes(&probes.data).unwrap_or(0), probes.min_free_bytes];
            let usage = *probes.usage.borrow();
            let ready = probes.answer(Reading::unready).0.is_success();
            (
                [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
                probes.metrics.render(&probes.peers.links(), (disk, usage), ready),
            )
        };
        let routes = Router::new()
            .route("/metrics", get(render))
            .route("/healthz", get(async |State(probes): State<Arc<Self>>| probes.answer(|_| None)))
            .route("/readyz", get(async |State(probes): State<Arc<Self>>| probes.answer(Reading::unready)));
        let listener = std::net::TcpListener::bind(address)?;
        tokio::spawn(http::serve(listener, tls, routes.with_state(Arc::new(self)), MAX_CONNECTIONS)?);
        Ok(())
    }

    fn answer(&self, fault: fn(&Reading) -> Option<String>) -> Answer {
        let turning = self.metrics.latest().filter(|reading| reading.taken.elapsed() < self.patience);
        match turning.map_or(Some("the replica's loop is not turning".into()), |reading| fault(&reading)) {
            Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
            None => (StatusCode::OK, "ok\n".into()),
        }
    }
}
