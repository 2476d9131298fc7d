//! A key in a path. It may be any bytes: with slashes, not UTF-8, or none at all.

use axum::extract::{FromRequestParts, Query, Request};
use axum::http::Method;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::problem::Problem;

const KV: &str = "/v1/kv/";
/// So that even the empty key is a segment.
const MARK: char = '-';

/// The router takes `{key}` for one segment that is not empty.
pub async fn into_one_segment(mut request: Request) -> Request {
    let Some(rest) = request.uri().path().strip_prefix(KV) else { return request };
    let is_action = |action: &&str| request.method() == Method::POST && rest.ends_with(action);
    let action = ["/add", "/cas"].into_iter().find(is_action).unwrap_or_default();
    let key = rest[..rest.len() - action.len()].replace('/', "%2F");
    // One that is too long to rewrite is far over the limit for a key, and goes to no route.
    let rewritten = format!("{KV}{MARK}{key}{action}?{}", request.uri().query().unwrap_or_default()).parse();
    *request.uri_mut() = rewritten.unwrap_or(axum::http::Uri::from_static(KV));
    request
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Percent,
    Hex,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct KeyEncoding {
    /// With `hex`, the key in the path is in hexadecimal. Use it for `.` and `..`, which most HTTP clients rewrite.
    #[param(inline, nullable = false)]
    key_encoding: Option<Encoding>,
}

#[derive(IntoParams)]
#[into_params(names("key"), parameter_in = Path)]
pub struct Key(#[param(value_type = String)] pub Vec<u8>);

impl FromRequestParts<Shared> for Key {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, Problem> {
        let Query(KeyEncoding { key_encoding }) = Query::try_from_uri(&parts.uri).map_err(Problem::bad_request)?;
        let segment = parts.uri.path()[KV.len() + MARK.len_utf8()..].split('/').next().unwrap_or_default();
        match key_encoding {
            Some(Encoding::Hex) => from_hex("the key", segment).map(Self),
            _ => Ok(Self(percent_decode_str(segment).collect())),
        }
    }
}

pub fn from_hex(what: &str, text: &str) -> Result<Vec<u8>, Problem> {
    hex::decode(text).map_err(|_| Problem::bad_request(format!("{what} is pairs of hexadecimal digits")))
}
