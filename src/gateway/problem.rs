//! Every error, as one JSON object with a status that says whether to try again.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use quorate_client::{Error, OperationId};
use quorate_types::limits::KIB;
use quorate_types::message::Rejection;
use quorate_types::proof::Receipt;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::codes::{Code, status_of};
use super::{Gateway, receipt_schema};
use crate::render::health::unknown_key;

#[derive(Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    pub status: StatusCode,
    /// For programs, such as `overdraft` or `outcome_unknown`.
    #[schema(value_type = Code)]
    code: String,
    /// For people. It may quote what a client sent.
    pub error: String,
    /// Whether the operation ran. It is null if it may have, or may yet.
    #[schema(required)]
    ran: Option<bool>,
    /// The id to look it up by, if it is a write that was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<String>,
    /// The proof of a refusal, if a receipt was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<receipt_schema::Receipt>)]
    receipt: Option<Box<RawValue>>,
}

pub fn embed(receipt: &Receipt) -> Box<RawValue> {
    RawValue::from_string(receipt.to_json()).expect("a receipt is JSON")
}

impl Problem {
    pub fn new(status: StatusCode, code: &str, error: impl ToString) -> Self {
        Self { status, code: code.into(), error: error.to_string(), ran: Some(false), request: None, receipt: None }
    }

    pub fn of(code: &str, error: impl ToString) -> Self {
        Self::new(status_of(code), code, error)
    }

    pub fn bad_request(error: impl ToString) -> Self {
        Self::of("bad_request", error)
    }

    pub fn with_receipt(self, receipt: Option<Box<RawValue>>) -> Self {
        Self { receipt, ..self }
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
        let retry = (self.status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
        (self.status, retry, Json(self)).into_response()
    }
}

impl From<Rejection> for Problem {
    fn from(why: Rejection) -> Self {
        // An application chooses its own codes, and a status such as 504 would belie that it has answered.
        let status = match (why.code(), status_of(why.code())) {
            ("migrating" | "disk_full", status) => status,
            (_, status) if status.is_client_error() && status != StatusCode::UNAUTHORIZED => status,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, why.code(), why.reason())
    }
}

impl Gateway {
    pub(super) fn read_failed(&self, error: Error) -> Problem {
        Problem { ran: Some(false), ..self.failed(error.of_read(), None) }
    }

    pub(super) fn failed(&self, error: Error, id: Option<OperationId>) -> Problem {
        let plain = |code| Problem::of(code, &error);
        let unknown = |request, cause| {
            let id = id.unwrap_or(OperationId::from(request));
            let problem = Problem::of("outcome_unknown", format!("outcome unknown: {cause}. Look up request {id}"));
            (problem, Some(id))
        };
        let (problem, id) = match &error {
            Error::OutcomeUnknown(id) => unknown(*id, "no quorum answered in time"),
            Error::Revoked(id) => unknown(*id, "this key may no longer use the cluster"),
            Error::Misdated(id) => unknown(*id, "it is dated too far from the cluster's time"),
            Error::Rejected(why) => (why.clone().into(), id),
            Error::AllowanceSpent(request) => (plain("allowance_spent"), id.or(Some((*request).into()))),
            Error::DiskFull(request) => (plain("disk_full"), id.or(Some((*request).into()))),
            Error::UnknownKey => (Problem::of("permission_denied", unknown_key(&self.key.public())), None),
            Error::Forbidden => {
                (Problem::of("permission_denied", format!("{error} (key {})", self.key.public())), None)
            }
            other => (plain(code_of(other)), id),
        };
        Problem { ran: error.ran(), request: id.map(|id| id.to_string()), ..problem }
    }
}

fn code_of(error: &Error) -> &'static str {
    match error {
        Error::NoAnswer | Error::TooFewAnswers { .. } => "no_quorum",
        Error::NotSent | Error::Expired | Error::Token(_) => "not_run",
        Error::TooLarge(_) => "too_large",
        Error::Pruned { .. } => "pruned",
        Error::ResultForgotten(_) => "result_forgotten",
        Error::NoReceipt | Error::NoSuchHeader(_) => "no_receipt",
        Error::SharedRequest(_) => "shared_request",
        Error::Mismatch(_) | Error::Retired | Error::UnexpectedResult | Error::Stopped => "bad_cluster",
        _ => "internal",
    }
}
