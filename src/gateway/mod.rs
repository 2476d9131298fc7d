//! HTTP and JSON for an application in any language. It is that application's own verifying client.

mod applications;
mod batch;
mod body;
mod call;
mod chain;
mod cluster;
mod codes;
mod guard;
mod key_path;
mod kv;
mod ledger;
mod log;
mod openapi;
mod page;
mod problem;
mod receipt_schema;
mod streams;
mod transfers;
mod validate;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Json, Router, middleware};
pub use guard::{Origin, Token};
use quorate_app::ledger::Ref;
use quorate_client::config::Cluster;
use quorate_client::{Archive, Client};
use quorate_types::crypto::{PublicKey, SecretKey};
use tokio::sync::{OnceCell, Semaphore};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::http::{self, Tls};

const MAX_CONNECTIONS: usize = 900;
const MAX_REQUESTS: usize = 256;
/// A request beyond those waits this long for a place.
const QUEUE_TIME: Duration = Duration::from_secs(2);
const MAX_STREAMS: usize = 64;

pub struct Gateway {
    key: SecretKey,
    timeout: Duration,
    client: Client,
    archive: Archive,
    /// Once the key has used the ledger, its party never changes.
    party: OnceCell<PublicKey>,
    token: Token,
    /// Other sites, whose pages may call it.
    origins: Vec<Origin>,
    requests: Semaphore,
    streams: Arc<Semaphore>,
}

type Shared = Arc<Gateway>;
type Routes = OpenApiRouter<Shared>;

impl Gateway {
    pub fn new(cluster: Cluster, key: SecretKey, timeout: Duration, token: Token, origins: Vec<Origin>) -> Self {
        let client = Client::new(&cluster, key.clone()).with_timeout(timeout);
        let archive = Archive::new(&cluster, &key).with_timeout(timeout);
        let (requests, streams) = (Semaphore::new(MAX_REQUESTS), Arc::new(Semaphore::new(MAX_STREAMS)));
        Self { key, timeout, client, archive, party: OnceCell::new(), token, origins, requests, streams }
    }

    pub async fn serve(self, listener: std::net::TcpListener, tls: Option<Tls>) -> io::Result<()> {
        http::serve(listener, tls, router(Arc::new(self)), MAX_CONNECTIONS)?.await;
        Ok(())
    }

    /// Of a transfer that this party has made. Its result must be given even if this fails.
    async fn own_ref(&self, id: &str) -> Option<Ref> {
        self.party().await.map(|party| Ref::of(party, id))
    }

    async fn party(&self) -> Option<&PublicKey> {
        self.party.get_or_try_init(|| self.client.party_id()).await.ok()
    }
}

fn router(gateway: Shared) -> Router {
    let routes = [
        kv::routes(),
        applications::routes(),
        log::routes(),
        ledger::routes(),
        transfers::routes(),
        batch::routes(),
        chain::routes(),
        streams::routes(),
        cluster::routes(),
    ];
    let (router, mut api) =
        routes.into_iter().fold(Routes::with_openapi(openapi::Api::openapi()), Routes::merge).split_for_parts();
    openapi::complete(&mut api);
    let page = |detail| page::routes(detail).route("/openapi.json", get(Json(api.clone())));
    let router = router
        .route_layer(middleware::from_fn_with_state(Arc::new(serde_json::json!(api)), validate::check))
        .merge(page(page::Detail::Contents))
        .nest(&gateway.token.page_path(), page(page::Detail::Outline))
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(gateway.clone(), guard::guard))
        .with_state(gateway.clone());
    // A layer of the inner router would run after it had chosen a route.
    let router = Router::new().fallback_service(router).layer(middleware::map_request(key_path::into_one_segment));
    if gateway.origins.is_empty() { router } else { router.layer(guard::cors(&gateway.origins)) }
}
