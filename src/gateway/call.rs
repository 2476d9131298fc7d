//! What every route that runs an operation shares: an idempotency key, a receipt, and the form of the answer.

use axum::Json;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use quorate_client::{Client, Error, Operation, Proven, Reply};
use quorate_types::Height;
use quorate_types::message::Rejection;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::problem::{Problem, embed};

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
    key: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Ran<T> {
    /// The block in which it ran, or after which it was read.
    height: u64,
    request: String,
    result: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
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

pub struct Caller {
    client: Client,
    proof: Proof,
    once: Once,
}

impl FromRequestParts<Shared> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Shared) -> Result<Self, Problem> {
        let Query(proof) = Query::try_from_uri(&parts.uri).map_err(Problem::bad_request)?;
        let check = |value: &axum::http::HeaderValue| {
            let key = value.to_str().ok().filter(|key| (1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len()));
            let limit = || {
                Problem::bad_request(format!("an Idempotency-Key is 1 to {MAX_IDEMPOTENCY_KEY_BYTES} ASCII characters"))
            };
            key.map(String::from).ok_or_else(limit)
        };
        let key = parts.headers.get("idempotency-key").map(check).transpose()?;
        Ok(Self { client: gateway.client.clone(), proof, once: Once { key } })
    }
}

impl Caller {
    pub async fn run<T, V: From<T>>(self, operation: Operation<T>) -> Answer<V> {
        self.run_as(operation, |result| Ok(result.into())).await
    }

    pub async fn run_as<T, V>(
        self,
        operation: Operation<T>,
        view: impl FnOnce(T) -> Result<V, Rejection>,
    ) -> Answer<V> {
        self.ran(operation).await?.answer(view)
    }

    pub async fn ran<T>(self, operation: Operation<T>) -> Result<Done<T>, Problem> {
        let reads = operation.only_reads();
        let failure = |error: Error| if reads { error.of_read() } else { error };
        let operation = self.once.key.into_iter().fold(operation, Operation::with_idempotency_key);
        if !self.proof.receipt {
            return Ok(Done { reply: self.client.run(operation).await.map_err(failure)?, receipt: None });
        }
        let Proven { result, receipt, .. } = self.client.prove(operation).await.map_err(failure)?;
        let (height, request, receipt) = (Height(receipt.height()), receipt.request(), Some(embed(&receipt)));
        match result {
            Ok(result) => Ok(Done { reply: Reply::new(height, request, result), receipt }),
            Err(error) => Err(Problem::from(error).with_receipt(receipt)),
        }
    }
}

/// An operation that has run, and was not refused.
pub struct Done<T> {
    pub reply: Reply<T>,
    receipt: Option<Box<RawValue>>,
}

impl<T> Done<T> {
    pub fn answer<V>(self, view: impl FnOnce(T) -> Result<V, Rejection>) -> Answer<V> {
        let Self { reply: Reply { height, request, result, .. }, receipt } = self;
        match view(result) {
            Ok(result) => Ok(Json(Ran { height, request: request.to_string(), result, receipt })),
            Err(why) => Err(Problem::from(why).with_receipt(receipt)),
        }
    }
}
