//! What every route that runs an operation shares: an idempotency key, a receipt, and the form of the answer.

use axum::Json;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use quorate_client::{Operation, OperationId, Proven, Reply, Tracked};
use quorate_types::Height;
use quorate_types::message::Rejection;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::problem::{Problem, embed};
use super::{Shared, receipt_schema};

const MAX_IDEMPOTENCY_KEY_BYTES: usize = 256;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Proof {
    /// Add a receipt to the answer.
    #[serde(default)]
    receipt: bool,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Once {
    /// Of the writes with this key, only the first runs, and the rest get its result.
    #[param(rename = "Idempotency-Key", min_length = 1, max_length = 256, nullable = false)]
    pub key: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Ran<T> {
    /// The block in which it ran, or after which it was read.
    height: u64,
    /// The id to look it up by. It ends in `.N` if it shared its request with other operations.
    request: String,
    result: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<receipt_schema::Receipt>)]
    receipt: Option<Box<RawValue>>,
}

/// The result of an operation that returns nothing.
#[derive(Serialize, ToSchema)]
pub struct Nothing {}

impl From<()> for Nothing {
    fn from((): ()) -> Self {
        Self {}
    }
}

pub type Answer<T> = Result<Json<Ran<T>>, Problem>;

impl FromRequestParts<Shared> for Once {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, Problem> {
        let check = |value: &axum::http::HeaderValue| {
            let key = value.to_str().ok().filter(|key| (1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len()));
            let limit = || {
                Problem::bad_request(format!("an Idempotency-Key is 1 to {MAX_IDEMPOTENCY_KEY_BYTES} ASCII characters"))
            };
            key.map(String::from).ok_or_else(limit)
        };
        Ok(Self { key: parts.headers.get("idempotency-key").map(check).transpose()? })
    }
}

pub struct Caller {
    pub gateway: Shared,
    proof: Proof,
    once: Once,
    may_share: bool,
}

impl FromRequestParts<Shared> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Shared) -> Result<Self, Problem> {
        let Query(proof) = Query::try_from_uri(&parts.uri).map_err(Problem::bad_request)?;
        let once = Once::from_request_parts(parts, gateway).await?;
        Ok(Self { gateway: gateway.clone(), proof, once, may_share: false })
    }
}

impl Caller {
    /// A write goes alone, so that its receipt can be fetched later, unless that can be had in another way.
    pub fn sharing(self, may_share: bool) -> Self {
        Self { may_share, ..self }
    }

    pub async fn run<T, V: From<T>>(&self, operation: Operation<T>) -> Answer<V> {
        self.run_as(operation, |result| Ok(result.into())).await
    }

    pub async fn run_as<T, V>(
        &self,
        operation: Operation<T>,
        view: impl FnOnce(T) -> Result<V, Rejection>,
    ) -> Answer<V> {
        self.ran(operation).await?.answer(view)
    }

    pub async fn ran<T>(&self, operation: Operation<T>) -> Result<Done<T>, Problem> {
        let (gateway, reads) = (&self.gateway, operation.only_reads());
        let failure = |error, id| if reads { gateway.read_failed(error) } else { gateway.failed(error, id) };
        let operation = self.once.key.as_deref().into_iter().fold(operation, Operation::with_idempotency_key);
        if !self.proof.receipt {
            let operation = if reads || self.may_share { operation } else { operation.alone() };
            return Done::of(gateway.client.track(operation).await, failure);
        }
        let Proven { result, receipt, .. } = gateway.client.prove(operation).await.map_err(|it| failure(it, None))?;
        let (height, id, receipt) = (Height(receipt.height()), receipt.request().into(), Some(embed(&receipt)));
        match result {
            Ok(result) => Ok(Done { id, reply: Reply::new(height, id.request, result), receipt }),
            Err(error) => Err(failure(error, Some(id)).with_receipt(receipt)),
        }
    }
}

/// An operation that has run, and was not refused.
pub struct Done<T> {
    id: OperationId,
    pub reply: Reply<T>,
    receipt: Option<Box<RawValue>>,
}

impl<T> Done<T> {
    pub fn of(
        Tracked { id, result, .. }: Tracked<T>,
        failure: impl FnOnce(quorate_client::Error, Option<OperationId>) -> Problem,
    ) -> Result<Self, Problem> {
        let reply = result.map_err(|error| failure(error, id))?;
        Ok(Self { id: id.unwrap_or(reply.request.into()), reply, receipt: None })
    }

    pub fn answer<V>(self, view: impl FnOnce(T) -> Result<V, Rejection>) -> Answer<V> {
        let Self { id, reply: Reply { height, result, .. }, receipt } = self;
        match view(result) {
            Ok(result) => Ok(Json(Ran { height, request: id.to_string(), result, receipt })),
            Err(why) => Err(Problem::from(why).with_receipt(receipt)),
        }
    }
}
