//! Each call, over gRPC and as JSON.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json as JsonBody, Router};
use futures_util::future::{BoxFuture, Ready, ready};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use prost::Message;
use quorate_types::limits::MIB;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::server::{Grpc, StreamingService, UnaryService};
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;

use crate::errors::{http_status, invalid};
use crate::json::Json;
use crate::proto::*;
use crate::{FrontEnd, VERSION};

/// As in etcd, there is room to read a request that is somewhat too large, and to say so.
const MAX_MESSAGE_BYTES: usize = 2 * MIB;
const MAX_JSON_BYTES: usize = 4 * MIB;
const MAX_JSON_REQUESTS: usize = 1000;
const BODY_TIME: Duration = Duration::from_secs(30);
/// Further calls wait, with their bodies unread.
const MAX_CALLS: usize = 4096;

type Shared = Arc<FrontEnd>;
type Items<T> = BoxStream<'static, Result<T, Status>>;

trait Wire: Message + Json + Default + 'static {}

impl<T: Message + Json + Default + 'static> Wire for T {}

/// The second argument is the address that the caller has used.
type Call<Q, A> = fn(Shared, String, Q) -> BoxFuture<'static, Result<A, Status>>;
type Exchange<Q, A> = fn(Shared, Items<Q>) -> Items<A>;

struct Unary<Q, A>(Shared, String, Call<Q, A>);

impl<Q, A: 'static> UnaryService<Q> for Unary<Q, A> {
    type Response = A;
    type Future = BoxFuture<'static, Result<tonic::Response<A>, Status>>;

    fn call(&mut self, request: tonic::Request<Q>) -> Self::Future {
        let answer = self.2(self.0.clone(), std::mem::take(&mut self.1), request.into_inner());
        answer.map(|answer| answer.map(tonic::Response::new)).boxed()
    }
}

struct Duplex<Q, A>(Shared, Exchange<Q, A>);

impl<Q: 'static, A> StreamingService<Q> for Duplex<Q, A> {
    type Response = A;
    type ResponseStream = Items<A>;
    type Future = Ready<Result<tonic::Response<Items<A>>, Status>>;

    fn call(&mut self, request: tonic::Request<Streaming<Q>>) -> Self::Future {
        ready(Ok(tonic::Response::new(self.1(self.0.clone(), request.into_inner().boxed()))))
    }
}

fn grpc<Q: Wire, A: Wire>() -> Grpc<ProstCodec<A, Q>> {
    Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

fn authority(request: &Request) -> String {
    let host = || request.headers().get(header::HOST)?.to_str().ok();
    request.uri().authority().map(|it| it.as_str()).or_else(host).unwrap_or_default().into()
}

async fn take_place(places: &Semaphore) -> SemaphorePermit<'_> {
    places.acquire().await.expect("it is never closed")
}

/// Only a call that has a place may hold a body. One that stalls must not keep that place.
async fn read_body(_: &SemaphorePermit<'_>, request: Request, limit: usize) -> Result<(Parts, Bytes), Status> {
    let (parts, body) = request.into_parts();
    match tokio::time::timeout(BODY_TIME, to_bytes(body, limit)).await {
        Ok(body) => Ok((parts, body.map_err(|_| invalid("request is too large"))?)),
        Err(_) => Err(Status::deadline_exceeded("the request did not arrive in time")),
    }
}

/// A body may hold several, one after another.
async fn from_json<Q: Wire>(place: &SemaphorePermit<'_>, request: Request) -> Result<Vec<Q>, Status> {
    let (_, body) = read_body(place, request, MAX_JSON_BYTES).await?;
    let parse = |(count, json): (usize, serde_json::Result<Value>)| match count {
        MAX_JSON_REQUESTS.. => Err(format!("a body holds at most {MAX_JSON_REQUESTS} requests")),
        _ => Q::from_json(json.map_err(|error| error.to_string())?, &[]),
    };
    let requests = serde_json::Deserializer::from_slice(&body).into_iter().enumerate().map(parse);
    requests.collect::<Result<_, _>>().map_err(Status::invalid_argument)
}

fn json_error(status: &Status) -> Response {
    let code = StatusCode::from_u16(http_status(status.code())).expect("each is a status");
    (code, JsonBody(json!({"error": status.message(), "message": status.message(), "code": status.code() as i32})))
        .into_response()
}

fn json_line(item: Result<impl Json, Status>) -> Result<String, Infallible> {
    let json = match item {
        Ok(result) => json!({"result": result.to_json(&[])}),
        Err(status) => {
            json!({"error": {"grpc_code": status.code() as i32, "http_code": http_status(status.code()), "message": status.message()}})
        }
    };
    Ok(format!("{json}\n"))
}

struct Routes {
    router: Router,
    front_end: Shared,
    places: Arc<Semaphore>,
}

impl Routes {
    fn unary<Q: Wire, A: Wire>(mut self, method: &str, paths: &[&str], call: Call<Q, A>) -> Self {
        let (front_end, places) = (self.front_end.clone(), self.places.clone());
        let over_grpc = async move |request: Request| {
            let (place, service) = (take_place(&places).await, Unary(front_end, authority(&request), call));
            match read_body(&place, request, MAX_MESSAGE_BYTES).await {
                Ok((parts, body)) => grpc().unary(service, Request::from_parts(parts, Body::from(body))).await,
                Err(status) => status.into_http(),
            }
        };
        let (front_end, places) = (self.front_end.clone(), self.places.clone());
        let over_json = async move |request: Request| {
            let (place, authority) = (take_place(&places).await, authority(&request));
            let answer = match from_json(&place, request).await {
                Ok(requests) => call(front_end, authority, requests.into_iter().next().unwrap_or_default()).await,
                Err(status) => Err(status),
            };
            answer.map_or_else(|status| json_error(&status), |answer| JsonBody(answer.to_json(&[])).into_response())
        };
        self.router = self.router.route(method, post(over_grpc));
        self.router = paths.iter().fold(self.router, |router, path| router.route(path, post(over_json.clone())));
        self
    }

    fn duplex<Q: Wire, A: Wire>(mut self, method: &str, path: &str, exchange: Exchange<Q, A>) -> Self {
        let front_end = self.front_end.clone();
        let over_grpc = async move |request: Request| grpc().streaming(Duplex(front_end, exchange), request).await;
        let (front_end, places) = (self.front_end.clone(), self.places.clone());
        let over_json = async move |request: Request| match from_json(&take_place(&places).await, request).await {
            Ok(requests) => {
                let lines = exchange(front_end, stream::iter(requests).map(Ok).boxed()).map(json_line);
                ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(lines)).into_response()
            }
            Err(status) => json_error(&status),
        };
        self.router = self.router.route(method, post(over_grpc)).route(path, post(over_json));
        self
    }
}

async fn unimplemented(State(places): State<Arc<Semaphore>>, request: Request) -> Response {
    let status = Status::unimplemented(format!("Quorate does not serve {:.200}", request.uri().path()));
    match request.headers().get(header::CONTENT_TYPE) {
        Some(kind) if kind.as_bytes().starts_with(b"application/grpc") => status.into_http(),
        // An early answer would reset an HTTP/2 stream that is still being sent, and some clients then drop that answer.
        _ => json_error(&read_body(&take_place(&places).await, request, MAX_JSON_BYTES).await.err().unwrap_or(status)),
    }
}

macro_rules! call {
    (|$front_end:ident, $request:pat_param| $answer:expr) => {
        |$front_end, _, $request| async move { $answer.await }.boxed()
    };
}

pub fn all(front_end: Shared) -> Router {
    let checked = front_end.clone();
    let health = async move || match checked.check().await {
        Ok(()) => (StatusCode::OK, JsonBody(json!({"health": "true", "reason": ""}))),
        Err(error) => {
            (StatusCode::SERVICE_UNAVAILABLE, JsonBody(json!({"health": "false", "reason": error.to_string()})))
        }
    };
    let version = async || JsonBody(json!({"etcdserver": VERSION, "etcdcluster": "3.5.0"}));
    let places = Arc::new(Semaphore::new(MAX_CALLS));
    let router = Router::new().route("/health", get(health)).route("/version", get(version)).fallback(unimplemented);
    Routes { router: router.with_state(places.clone()), front_end, places }
        .unary(RANGE, &["/v3/kv/range"], call!(|it, request| it.store.range(request)))
        .unary(PUT_KEY, &["/v3/kv/put"], call!(|it, request| it.store.put(request)))
        .unary(DELETE_RANGE, &["/v3/kv/deleterange"], call!(|it, request| it.store.delete_range(request)))
        .unary(TXN, &["/v3/kv/txn"], call!(|it, request| it.store.txn(request)))
        .unary(COMPACT, &["/v3/kv/compaction"], call!(|it, request| it.compact(request)))
        .unary(LEASE_GRANT, &["/v3/lease/grant"], call!(|it, request| it.store.grant(request)))
        .unary(
            LEASE_REVOKE,
            &["/v3/lease/revoke", "/v3/kv/lease/revoke"],
            call!(|it, request| it.store.revoke(request)),
        )
        .unary(
            LEASE_TIME_TO_LIVE,
            &["/v3/lease/timetolive", "/v3/kv/lease/timetolive"],
            call!(|it, request| it.store.time_to_live(request)),
        )
        .unary(LEASE_LEASES, &["/v3/lease/leases", "/v3/kv/lease/leases"], call!(|it, Empty {}| it.store.leases()))
        .unary(STATUS, &["/v3/maintenance/status"], call!(|it, Empty {}| it.status()))
        .unary(MEMBER_LIST, &["/v3/cluster/member/list"], |it, host, Empty {}| ready(Ok(it.members(host))).boxed())
        .duplex(WATCH, "/v3/watch", |it, requests| it.hub.clone().watch(requests).boxed())
        .duplex(LEASE_KEEP_ALIVE, "/v3/lease/keepalive", |it, requests| it.keep_alive(requests).boxed())
        .router
}
