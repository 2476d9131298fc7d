//! Serves etcd's v3 API from the application `etcd`. It is a client: it holds a key, and trusts no one replica.
//!
//! It keeps nothing that matters, so any number may run, and any may be killed.
//!
//! | File | Has |
//! |---|---|
//! | `proto`, `json`, `routes` | the messages, their JSON form, and the two transports |
//! | `store`, `errors`, `batcher` | the calls to the cluster; etcd's words for a failure; one call for many callers |
//! | `range`, `txn`, `lease`, `watch` | the services |
//! | `certificates` | mutual TLS with no set-up |
//! | `remote`, `import` | a client of any etcd, and copying its keys in |

mod batcher;
pub mod certificates;
mod errors;
pub mod import;
mod json;
mod lease;
pub mod proto;
mod range;
pub mod remote;
mod routes;
mod store;
mod txn;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use proto::*;
use quorate_app::etcd::{self, Op};
use quorate_client::config::Cluster;
use quorate_client::{Client, Error};
use store::Store;
use tonic::Status;

/// The first whose progress requests Kubernetes trusts.
pub const VERSION: &str = "3.5.13";
const SWEEP_POLL: Duration = Duration::from_millis(100);

pub struct FrontEnd {
    store: Arc<Store>,
    hub: Arc<watch::Hub>,
    renewals: lease::Renewals,
}

impl FrontEnd {
    /// It must be called within a tokio runtime.
    pub fn new(cluster: &Cluster, client: Client) -> Self {
        let store = Arc::new(Store::new(cluster, client));
        Self { hub: watch::Hub::start(store.clone()), renewals: lease::renewals(store.clone()), store }
    }

    /// Whether the cluster serves this key.
    pub async fn check(&self) -> Result<(), Error> {
        self.store.revision().await.map(drop).map_err(Error::of_read)
    }

    pub fn into_routes(self) -> Router {
        routes::all(Arc::new(self))
    }

    async fn compact(&self, request: CompactionRequest) -> Result<HeaderOnly, Status> {
        // Or a watch that is up to date could find its next revision gone.
        self.hub.catch_up().await?;
        let revision = self.store.run(Op::Compact(request.revision)).await?;
        while request.physical && self.store.run::<etcd::Status>(Op::Status).await?.swept < request.revision {
            tokio::time::sleep(SWEEP_POLL).await;
        }
        Ok(HeaderOnly { header: self.store.header(revision) })
    }

    /// Each front end is the only member of its cluster, and leads it.
    async fn status(&self) -> Result<StatusResponse, Status> {
        let etcd::Status { revision, bytes, .. } = self.store.run(Op::Status).await?;
        Ok(StatusResponse {
            header: self.store.header(revision),
            version: VERSION.into(),
            db_size: bytes as i64,
            leader: self.store.id(),
            raft_index: revision as u64,
            raft_term: 1,
            raft_applied_index: revision as u64,
            db_size_in_use: bytes as i64,
        })
    }

    /// `host` is the one that the caller has used, and so can reach, if it has said.
    fn members(&self, host: String) -> MemberListResponse {
        let client_urls = Vec::from_iter((!host.is_empty()).then(|| format!("https://{host}")));
        let member = Member { id: self.store.id(), name: "quorate".into(), peer_urls: Vec::new(), client_urls };
        MemberListResponse { header: self.store.header(0), members: vec![member] }
    }
}
