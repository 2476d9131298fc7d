//! The records of the log.

use axum::Json;
use axum::extract::{Path, State};
use quorate_client::Operation;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::body::Body;
use super::call::{Answer, Caller, Done, Once, Proof, Ran};
use super::problem::Problem;
use super::{Gateway, Routes, Shared};
use crate::render::{Bytes, record};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(append)).routes(routes!(read_record))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub record: Bytes,
}

#[derive(Serialize, ToSchema)]
pub struct Appended {
    /// Among this party's records. There is none under version 1 of the rules, or for the repeat of an idempotency key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
}

/// Order a record
#[utoipa::path(
    post,
    path = "/v1/log",
    tag = "log",
    params(Proof, Once),
    request_body = Record,
    responses((status = OK, body = Ran<Appended>))
)]
async fn append(caller: Caller, Body(body): Body<Record>) -> Answer<Appended> {
    let done = caller.ran(Operation::append(body.record)).await?;
    let number = caller.gateway.number_of(&done).await;
    done.answer(|()| Ok(Appended { number }))
}

impl Gateway {
    /// The record is in, whatever becomes of this.
    pub(super) async fn number_of(&self, appended: &Done<()>) -> Option<u64> {
        self.client.number_of(&appended.reply).await.ok().flatten()
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Number {
    #[param(minimum = 1)]
    number: u64,
}

/// Read one of this party's records
#[utoipa::path(get, path = "/v1/log/{number}", tag = "log", params(Number), responses((status = OK, body = record::Record)))]
async fn read_record(State(gateway): State<Shared>, Path(path): Path<Number>) -> Result<Json<record::Record>, Problem> {
    let found = record::Record::find(path.number, &gateway.client, &gateway.archive).await;
    found.map(Json).map_err(|error| gateway.read_failed(error))
}
