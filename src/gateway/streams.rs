//! Blocks and ledger events, as server-sent events with no gap or repeat.

use axum::extract::{Query, State};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::sse::{self, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{Stream, StreamExt, stream};
use quorate_client::Error;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::problem::Problem;
use super::{Gateway, MAX_STREAMS, Routes, Shared};
use crate::render::chain::Block;
use crate::render::ledger::Event;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(blocks)).routes(routes!(stream_events))
}

#[derive(Deserialize, IntoParams)]
struct Start {
    #[param(value_type = Option<u64>, default = 1, nullable = false)]
    from: Option<u64>,
}

impl Start {
    fn first(self, headers: &HeaderMap) -> Result<u64, Problem> {
        let after = |value: &HeaderValue| value.to_str().ok()?.trim().parse::<u64>().ok()?.checked_add(1);
        let resume =
            |value| after(value).ok_or(Problem::bad_request("Last-Event-ID is a height, or an event's number"));
        Ok(headers.get("last-event-id").map(resume).transpose()?.or(self.from).unwrap_or(1))
    }
}

impl Gateway {
    fn stream_place(&self) -> Result<OwnedSemaphorePermit, Problem> {
        self.streams
            .clone()
            .try_acquire_owned()
            .map_err(|_| Problem::of("busy", format!("{MAX_STREAMS} streams are open")))
    }
}

/// Each item has its id. The first error ends the stream.
fn serve<T: Serialize>(
    gateway: Shared,
    place: OwnedSemaphorePermit,
    items: impl Stream<Item = Result<(u64, T), Error>> + Send + 'static,
) -> Response {
    let events = items.map(move |item| {
        let _held = &place;
        match item {
            Ok((id, item)) => sse::Event::default().id(id.to_string()).json_data(item),
            Err(error) => sse::Event::default().event("error").json_data(gateway.read_failed(error)),
        }
    });
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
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
) -> Result<Response, Problem> {
    let (mut follower, place) = (gateway.archive.follow(start.first(&headers)?), gateway.stream_place()?);
    follower.check().await.map_err(|error| gateway.read_failed(error))?;
    let blocks = stream::try_unfold(follower, async |mut follower| {
        let block = follower.next().await?;
        Ok(Some(((block.height(), Block::from(&block)), follower)))
    });
    Ok(serve(gateway, place, blocks))
}

/// Stream this party's ledger events, with no gap or repeat
///
/// Each is a server-sent event whose id is its number. An `error` event, with a `Problem`, ends the stream.
#[utoipa::path(
    get,
    path = "/v1/events/stream",
    tag = "ledger",
    params(Start, ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Resume after this event, whatever `from` says.")),
    responses((status = OK, body = Event, content_type = "text/event-stream"))
)]
async fn stream_events(
    State(gateway): State<Shared>,
    Query(start): Query<Start>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let (mut follower, place) = (gateway.client.follow_events(None, start.first(&headers)?), gateway.stream_place()?);
    follower.check().await.map_err(|error| gateway.read_failed(error))?;
    let events = stream::try_unfold(follower, async |mut follower| {
        let event = follower.next().await?;
        Ok(Some(((event.number, Event::from(event)), follower)))
    });
    Ok(serve(gateway, place, events))
}
