//! Keys and values.

use axum::extract::Query;
use quorate_client::Operation;
use quorate_types::message::Rejection;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use super::body::Body;
use super::call::{Answer, Caller, Nothing, Once, Proof, Ran};
use super::key_path::{Key, KeyEncoding, from_hex};
use super::problem::Problem;
use crate::render::{Bytes, Integer, KvPage, quoted};

pub fn routes() -> Routes {
    let kv = Routes::new().routes(routes!(scan)).routes(routes!(read_key, put_key, delete_key));
    kv.routes(routes!(add)).routes(routes!(compare_and_set))
}

#[derive(Serialize, ToSchema)]
pub struct Stored {
    pub value: Bytes,
}

/// Read a key
#[utoipa::path(get, path = "/v1/kv/{key}", tag = "kv", params(Key, KeyEncoding, Proof), responses((status = OK, body = Ran<Stored>)))]
async fn read_key(caller: Caller, Key(key): Key) -> Answer<Stored> {
    let missing = Rejection::new("unknown_key", format_args!("there is no key {}", quoted(&key)));
    caller.run_as(Operation::get(key), |value| Ok(Stored { value: value.ok_or(missing)?.into() })).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewValue {
    value: Bytes,
}

/// Set a key
#[utoipa::path(
    put,
    path = "/v1/kv/{key}",
    tag = "kv",
    params(Key, KeyEncoding, Proof, Once),
    request_body = NewValue,
    responses((status = OK, body = Ran<Nothing>))
)]
async fn put_key(caller: Caller, Key(key): Key, Body(body): Body<NewValue>) -> Answer<Nothing> {
    caller.run(Operation::put(key, body.value)).await
}

#[derive(Serialize, ToSchema)]
struct Deleted {
    /// Whether the key existed.
    deleted: bool,
}

/// Remove a key
#[utoipa::path(delete, path = "/v1/kv/{key}", tag = "kv", params(Key, KeyEncoding, Proof, Once), responses((status = OK, body = Ran<Deleted>)))]
async fn delete_key(caller: Caller, Key(key): Key) -> Answer<Deleted> {
    caller.run_as(Operation::delete(key), |deleted| Ok(Deleted { deleted })).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Addend {
    amount: Integer,
}

#[derive(Serialize, ToSchema)]
struct Sum {
    value: Integer,
}

/// Add to an integer, which starts at 0
#[utoipa::path(
    post,
    path = "/v1/kv/{key}/add",
    tag = "kv",
    params(Key, KeyEncoding, Proof, Once),
    request_body = Addend,
    responses((status = OK, body = Ran<Sum>))
)]
async fn add(caller: Caller, Key(key): Key, Body(body): Body<Addend>) -> Answer<Sum> {
    caller.run_as(Operation::add(key, body.amount.get()?), |sum| Ok(Sum { value: sum.into() })).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Swap {
    /// What the key must hold. If this is null or left out, the key must not exist.
    expect: Option<Bytes>,
    value: Bytes,
}

#[derive(Serialize, ToSchema)]
struct Swapped {
    swapped: bool,
}

/// Set a key only if it holds what is expected
#[utoipa::path(
    post,
    path = "/v1/kv/{key}/cas",
    tag = "kv",
    params(Key, KeyEncoding, Proof, Once),
    request_body = Swap,
    responses((status = OK, body = Ran<Swapped>))
)]
async fn compare_and_set(caller: Caller, Key(key): Key, Body(body): Body<Swap>) -> Answer<Swapped> {
    let operation = Operation::compare_and_set(key, body.expect.map(Vec::from).as_deref(), body.value);
    caller.run_as(operation, |swapped| Ok(Swapped { swapped })).await
}

#[derive(Deserialize, IntoParams)]
struct Range {
    #[param(nullable = false)]
    prefix: Option<String>,
    /// The same in hexadecimal, for one that is not UTF-8. Give one or the other.
    #[param(nullable = false)]
    prefix_hex: Option<String>,
    /// The key to start at.
    #[param(nullable = false)]
    from: Option<String>,
    /// The same in hexadecimal, for a key that is not UTF-8. Give one or the other.
    #[param(nullable = false)]
    from_hex: Option<String>,
    #[param(minimum = 1, maximum = 10_000, default = 1000, nullable = false)]
    limit: Option<u32>,
}

fn text_or_hex(name: &str, text: Option<String>, hex: Option<String>) -> Result<Vec<u8>, Problem> {
    match (text, hex) {
        (Some(_), Some(_)) => Err(Problem::bad_request(format!("give {name} or {name}_hex, and not both"))),
        (None, Some(hex)) => from_hex(&format!("{name}_hex"), &hex),
        (text, None) => Ok(text.unwrap_or_default().into()),
    }
}

/// List keys and values, in key order
#[utoipa::path(get, path = "/v1/kv", tag = "kv", params(Range, Proof), responses((status = OK, body = Ran<KvPage>)))]
async fn scan(caller: Caller, Query(range): Query<Range>) -> Answer<KvPage> {
    let prefix = text_or_hex("prefix", range.prefix, range.prefix_hex)?;
    let from = text_or_hex("from", range.from, range.from_hex)?;
    caller.run(Operation::scan(prefix, from, range.limit.unwrap_or(1000))).await
}
