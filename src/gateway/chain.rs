//! Past requests, their receipts, and the stream of blocks.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::stream;
use quorate_client::Error;
use quorate_types::Height;
use quorate_types::message::RequestId;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::problem::{Problem, embed};
use super::{Gateway, MAX_STREAMS, Routes, Shared};
use crate::render::chain::{Block, Verdict};
use crate::render::request::Fate;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(request)).routes(routes!(receipt)).routes(routes!(verify)).routes(routes!(blocks))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Id {
    #[param(pattern = "^[0-9a-f]{80}$")]
    id: String,
}

impl Id {
    fn parse(&self) -> Result<RequestId, Problem> {
        self.id.parse().map_err(Problem::bad_request)
    }
}

/// Find out what became of a request
#[utoipa::path(get, path = "/v1/requests/{id}", tag = "requests", params(Id), responses((status = OK, body = Fate)))]
async fn request(State(gateway): State<Shared>, Path(id): Path<Id>) -> Result<Json<Fate>, Problem> {
    Ok(Json(Fate::of(id.parse()?.into(), &gateway.client, &gateway.archive).await.map_err(Error::of_read)?))
}

#[derive(Deserialize, IntoParams)]
struct Anchor {
    /// Prove it from this later header.
    #[param(value_type = Option<u64>, nullable = false)]
    from_header: Option<u64>,
}

/// Get the receipt of a request whose block is still kept
#[utoipa::path(get, path = "/v1/requests/{id}/receipt", tag = "requests", params(Id, Anchor), responses((status = OK, body = Object)))]
async fn receipt(
    State(gateway): State<Shared>,
    Path(id): Path<Id>,
    Query(anchor): Query<Anchor>,
) -> Result<Json<Box<RawValue>>, Problem> {
    Ok(Json(embed(&gateway.archive.find_receipt(id.parse()?, anchor.from_header.map(Height)).await?)))
}

/// Check a receipt against the gateway's cluster file
#[utoipa::path(post, path = "/v1/verify", tag = "requests", request_body = Object, responses((status = OK, body = Verdict)))]
async fn verify(State(gateway): State<Shared>, receipt: String) -> Result<Json<Verdict>, Problem> {
    gateway.verify(&receipt).map(Json)
}

impl Gateway {
    pub(super) fn verify(&self, receipt: &str) -> Result<Verdict, Problem> {
        let refute = |why| {
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_receipt", format!("this proves nothing: {why}"))
        };
        Verdict::of(receipt, &self.archive.cluster()).map_err(refute)
    }
}

#[derive(Deserialize, IntoParams)]
struct Start {
    #[param(value_type = Option<u64>, default = 1, nullable = false)]
    from: Option<u64>,
}

/// Stream verified blocks, with no gap or repeat
///
/// Each is a server-sent event whose id is its height. An `error` event, with a `Problem`, ends the stream.
#[utoipa::path(
    get,
    path = "/v1/blocks",
    tag = "log",
    params(Start, ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Resume after this block, whatever `from` says.")),
    responses((status = OK, body = Block, content_type = "text/event-stream"))
)]
async fn blocks(
    State(gateway): State<Shared>,
    Query(start): Query<Start>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let after = |value: &axum::http::HeaderValue| value.to_str().ok()?.trim().parse::<u64>().ok()?.checked_add(1);
    let resumed =
        headers.get("last-event-id").map(|value| after(value).ok_or(Problem::bad_request("Last-Event-ID is a height")));
    let mut follower = gateway.archive.follow(resumed.transpose()?.or(start.from).unwrap_or(1));
    let busy = |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "busy", format!("{MAX_STREAMS} streams are open"));
    let place = gateway.streams.clone().try_acquire_owned().map_err(busy)?;
    follower.check().await?;
    let events = stream::unfold(Some((follower, place)), |open| async {
        let (mut follower, place) = open?;
        Some(match follower.next().await {
            Ok(block) => (
                Event::default().id(block.height().to_string()).json_data(Block::from(&block)),
                Some((follower, place)),
            ),
            Err(error) => (Event::default().event("error").json_data(Problem::from(error)), None),
        })
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}
