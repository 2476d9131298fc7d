//! Past requests, their receipts, and blocks.

use axum::Json;
use axum::extract::{Path, Query, State};
use quorate_client::{Error, OperationId};
use quorate_types::message::Rejection;
use quorate_types::{Height, proof};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::problem::{Problem, embed};
use super::receipt_schema::{Pasted, Receipt};
use super::{Gateway, Routes, Shared};
use crate::render::chain::{Block, Verdict};
use crate::render::request::Fate;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(request)).routes(routes!(receipt)).routes(routes!(verify)).routes(routes!(block))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Id {
    #[param(pattern = "^[0-9a-f]{80}([.][0-9]{1,4})?$")]
    id: String,
}

impl Id {
    fn parse(&self) -> Result<OperationId, Problem> {
        self.id.parse().map_err(Problem::bad_request)
    }
}

/// Find out what became of a request
#[utoipa::path(get, path = "/v1/requests/{id}", tag = "requests", params(Id), responses((status = OK, body = Fate)))]
async fn request(State(gateway): State<Shared>, Path(id): Path<Id>) -> Result<Json<Fate>, Problem> {
    Fate::of(id.parse()?, &gateway.client, &gateway.archive).await.map(Json).map_err(|error| gateway.read_failed(error))
}

#[derive(Deserialize, IntoParams)]
struct Anchor {
    /// Prove it from this later header.
    #[param(value_type = Option<u64>, nullable = false)]
    from_header: Option<u64>,
}

/// Get the receipt of a request whose block is still kept
///
/// For an id that ends in `.N` it shows only that operation, which must be a transfer. That is proved by repeating it.
#[utoipa::path(get, path = "/v1/requests/{id}/receipt", tag = "requests", params(Id, Anchor), responses((status = OK, body = Receipt)))]
async fn receipt(
    State(gateway): State<Shared>,
    Path(id): Path<Id>,
    Query(anchor): Query<Anchor>,
) -> Result<Json<Box<RawValue>>, Problem> {
    let receipt = gateway.client.receipt_from(&gateway.archive, id.parse()?, anchor.from_header.map(Height)).await;
    Ok(Json(embed(&receipt.map_err(|error| gateway.read_failed(error))?)))
}

/// Check a receipt against the gateway's cluster file
#[utoipa::path(post, path = "/v1/verify", tag = "requests", request_body = Pasted, responses((status = OK, body = Verdict)))]
async fn verify(State(gateway): State<Shared>, receipt: String) -> Result<Json<Verdict>, Problem> {
    gateway.verify(&receipt).map(Json)
}

impl Gateway {
    pub(super) fn verify(&self, receipt: &str) -> Result<Verdict, Problem> {
        let refute = |why| Problem::of("invalid_receipt", format!("this proves nothing: {why}"));
        Verdict::of(receipt, &self.archive.cluster()).map_err(refute)
    }

    pub(super) async fn block(&self, height: u64) -> Result<proof::Block, Error> {
        let head = self.archive.head().await?;
        if !(1..=head.body.height.0).contains(&height) {
            let why = format_args!("there is no block {height}; the last is {}", head.body.height);
            return Err(Error::Rejected(Rejection::new("unknown_block", why)));
        }
        Ok(self.archive.in_time(self.archive.follow(height).fetch(&head)).await?.0.blocks.swap_remove(0))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Place {
    #[param(minimum = 1)]
    height: u64,
}

/// Read one verified block
#[utoipa::path(get, path = "/v1/blocks/{height}", tag = "log", params(Place), responses((status = OK, body = Block)))]
async fn block(State(gateway): State<Shared>, Path(place): Path<Place>) -> Result<Json<Block>, Problem> {
    Ok(Json(Block::from(&gateway.block(place.height).await.map_err(|error| gateway.read_failed(error))?)))
}
