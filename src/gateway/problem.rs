//! Every error, as one JSON object with a status that says whether to try again.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use quorate_client::Error;
use quorate_types::limits::KIB;
use quorate_types::message::{Rejection, RequestId};
use quorate_types::proof::Receipt;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// For programs, such as `overdraft` or `outcome_unknown`.
    code: String,
    /// For people. It may quote what a client sent.
    pub error: String,
    /// The id to look up, if the outcome is unknown or the request was turned away.
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<String>,
    /// The proof of a refusal, if a receipt was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    receipt: Option<Box<RawValue>>,
}

pub fn embed(receipt: &Receipt) -> Box<RawValue> {
    RawValue::from_string(receipt.to_json()).expect("a receipt is JSON")
}

impl Problem {
    pub fn new(status: StatusCode, code: &str, error: impl ToString) -> Self {
        Self { status, code: code.into(), error: error.to_string(), request: None, receipt: None }
    }

    pub fn bad_request(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", error)
    }

    pub fn with_receipt(self, receipt: Option<Box<RawValue>>) -> Self {
        Self { receipt, ..self }
    }

    fn about(self, id: RequestId) -> Self {
        Self { request: Some(id.to_string()), ..self }
    }

    /// Gives the same form to the errors that axum makes itself.
    pub async fn normalise(response: Response) -> Response {
        let (status, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
        if !status.is_client_error() || kind.is_some_and(|kind| !kind.as_bytes().starts_with(b"text/plain")) {
            return response;
        }
        let (parts, body) = response.into_parts();
        let text = axum::body::to_bytes(body, 4 * KIB).await.unwrap_or_default();
        let (code, usual) = match status {
            StatusCode::NOT_FOUND => ("no_such_route", "there is no such route; see /openapi.json"),
            StatusCode::METHOD_NOT_ALLOWED => ("no_such_route", "this route does not take that method"),
            _ => ("bad_request", "the request is malformed"),
        };
        let error = if text.is_empty() { usual.into() } else { String::from_utf8_lossy(&text) };
        Self::new(status, code, error).into_response_with(parts.headers.get(header::ALLOW))
    }

    fn into_response_with(self, allowed: Option<&header::HeaderValue>) -> Response {
        (allowed.map(|methods| [(header::ALLOW, methods.clone())]), self).into_response()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

impl From<Rejection> for Problem {
    fn from(why: Rejection) -> Self {
        let status = match why.code() {
            "permission_denied" | "not_owner" | "not_settler" | "not_issuer" | "name_reserved" => StatusCode::FORBIDDEN,
            "unknown_account" | "unknown_transfer" | "unknown_key" | "unknown_asset" | "unknown_record" => {
                StatusCode::NOT_FOUND
            }
            "account_exists" | "id_reused" | "idempotency_key_reused" | "hold_closed" | "hold_expired" => {
                StatusCode::CONFLICT
            }
            "migrating" => StatusCode::SERVICE_UNAVAILABLE,
            "disk_full" => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, why.code(), why.reason())
    }
}

#[deny(clippy::wildcard_enum_match_arm, reason = "each error needs a status of its own")]
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let plain = |status, code| Self::new(status, code, &error);
        let unknown = |id, cause| {
            Self::new(
                StatusCode::GATEWAY_TIMEOUT,
                "outcome_unknown",
                format!("outcome unknown: {cause}. Look up request {id}"),
            )
            .about(id)
        };
        match &error {
            Error::Rejected(why) => why.clone().into(),
            Error::OutcomeUnknown(id) => unknown(*id, "no quorum answered in time"),
            Error::Revoked(id) => unknown(*id, "this key may no longer use the cluster"),
            Error::Misdated(id) => unknown(*id, "it is dated too far from the cluster's time"),
            Error::AllowanceSpent(id) => plain(StatusCode::TOO_MANY_REQUESTS, "allowance_spent").about(*id),
            Error::DiskFull(id) => plain(StatusCode::INSUFFICIENT_STORAGE, "disk_full").about(*id),
            Error::NoAnswer | Error::TooFewAnswers { .. } => plain(StatusCode::GATEWAY_TIMEOUT, "no_quorum"),
            Error::NotSent | Error::Expired | Error::Token(_) => plain(StatusCode::SERVICE_UNAVAILABLE, "not_run"),
            Error::TooLarge(_) => plain(StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Error::UnknownKey | Error::Forbidden => plain(StatusCode::FORBIDDEN, "permission_denied"),
            Error::Pruned { .. } => plain(StatusCode::GONE, "pruned"),
            Error::ResultForgotten(_) => plain(StatusCode::GONE, "result_forgotten"),
            Error::NoReceipt | Error::NoSuchHeader(_) => plain(StatusCode::NOT_FOUND, "no_receipt"),
            Error::Mismatch(_) | Error::Retired | Error::UnexpectedResult | Error::Stopped => {
                plain(StatusCode::BAD_GATEWAY, "bad_cluster")
            }
            _ => plain(StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        }
    }
}
