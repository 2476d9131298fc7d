//! Bytes and 64-bit integers, in forms that survive any JSON parser.

use std::num::IntErrorKind;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::openapi::schema::{ObjectBuilder, OneOfBuilder, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::app::kv::Page;
use crate::message::Rejection;

/// JavaScript has rounded a larger number before it sends it.
const MAX_EXACT_NUMBER: u64 = (1 << 53) - 1;

/// A string, or hexadecimal digits for bytes that are not UTF-8.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields, expecting = r#"expected a string, or {"hex": pairs of hexadecimal digits}"#)]
pub enum Bytes {
    Text(String),
    Binary {
        #[serde(with = "hex")]
        #[schema(value_type = String, pattern = "^([0-9a-fA-F]{2})*$")]
        hex: Vec<u8>,
    },
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Binary { hex: error.into_bytes() }, Self::Text)
    }
}

impl From<Bytes> for Vec<u8> {
    fn from(bytes: Bytes) -> Self {
        match bytes {
            Bytes::Text(text) => text.into(),
            Bytes::Binary { hex } => hex,
        }
    }
}

/// It is checked after the JSON has been read, so that each kind of mistake gets its own code.
#[derive(Serialize, Deserialize)]
pub struct Integer(Value);

impl From<i64> for Integer {
    fn from(integer: i64) -> Self {
        Self(integer.to_string().into())
    }
}

impl Integer {
    pub fn get(&self) -> Result<i64, Rejection> {
        match &self.0 {
            Value::String(text) => parse_integer(text),
            Value::Number(number) if number.as_f64().is_some_and(|size| size.abs() > MAX_EXACT_NUMBER as f64) => {
                Err(Rejection::new("overflow", "a JSON number of 2^53 or more may have been rounded; send a string"))
            }
            other => parse_integer(&other.to_string()),
        }
    }
}

pub fn parse_integer(text: &str) -> Result<i64, Rejection> {
    text.trim().parse().map_err(|error: std::num::ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
            Rejection::new("overflow", "the amount does not fit in 64 bits")
        }
        _ if text.trim().parse::<f64>().is_ok_and(f64::is_finite) => Rejection::new(
            "fractional_amount",
            "an amount is a whole number of the smallest unit, with no fraction or exponent",
        ),
        _ => Rejection::invalid("an amount is a whole number, in decimal digits"),
    })
}

impl PartialSchema for Integer {
    fn schema() -> RefOr<Schema> {
        let digits = ObjectBuilder::new().schema_type(Type::String).pattern(Some("^-?[0-9]{1,19}$"));
        let about = "A 64-bit integer. It is always written as a string. A number below 2^53 is accepted too.";
        OneOfBuilder::new()
            .item(digits)
            .item(ObjectBuilder::new().schema_type(Type::Integer))
            .description(Some(about))
            .into()
    }
}

impl ToSchema for Integer {}

#[derive(Serialize, ToSchema)]
pub struct KvEntry {
    key: Bytes,
    value: Bytes,
}

#[derive(Serialize, ToSchema)]
pub struct KvPage {
    entries: Vec<KvEntry>,
    /// The key at which the next page starts, if there is one.
    next: Option<Bytes>,
}

impl From<Page> for KvPage {
    fn from(Page { entries, next }: Page) -> Self {
        let entry = |(key, value): (Vec<u8>, Vec<u8>)| KvEntry { key: key.into(), value: value.into() };
        Self { entries: entries.into_iter().map(entry).collect(), next: next.map(Bytes::from) }
    }
}
