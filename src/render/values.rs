//! Bytes and large integers, in forms that survive any JSON parser.

#![allow(unnameable_types, reason = "only a conversion into a standard type reaches them")]

use std::fmt;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use quorate_app::kv::Page;
use quorate_types::message::Rejection;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::openapi::schema::{ObjectBuilder, OneOfBuilder, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

/// JavaScript has rounded a larger number before it sends it.
const MAX_EXACT_NUMBER: u64 = (1 << 53) - 1;

/// A string, or hexadecimal digits for bytes that are not UTF-8.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Bytes {
    Text(String),
    Binary(Hex),
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Hex {
    #[serde(with = "hex")]
    #[schema(value_type = String, pattern = "^([0-9a-fA-F]{2})*$")]
    hex: Vec<u8>,
}

/// By hand, since an untagged enum buffers whatever it is sent, and does not say what was wrong with it.
impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(BytesVisitor)
    }
}

struct BytesVisitor;

impl<'de> Visitor<'de> for BytesVisitor {
    type Value = Bytes;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a string, or {"hex": pairs of hexadecimal digits}"#)
    }

    fn visit_str<E>(self, text: &str) -> Result<Bytes, E> {
        Ok(Bytes::Text(text.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Bytes, A::Error> {
        Hex::deserialize(MapAccessDeserializer::new(fields)).map(Bytes::Binary)
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Binary(Hex { hex: error.into_bytes() }), Self::Text)
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(Hex { hex }) => hex,
        }
    }
}

impl From<Bytes> for Vec<u8> {
    fn from(bytes: Bytes) -> Self {
        match bytes {
            Bytes::Text(text) => text.into(),
            Bytes::Binary(Hex { hex }) => hex,
        }
    }
}

/// Its value is checked after the JSON has been read, so that each kind of mistake gets its own code.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Integer {
    text: String,
    #[serde(skip)]
    may_be_rounded: bool,
}

impl<T: Into<i128>> From<T> for Integer {
    fn from(integer: T) -> Self {
        Self { text: integer.into().to_string(), may_be_rounded: false }
    }
}

impl Integer {
    pub fn get<T: FromStr<Err = ParseIntError>>(&self) -> Result<T, Rejection> {
        if self.may_be_rounded {
            Err(Rejection::new("overflow", "a JSON number of 2^53 or more may have been rounded; send a string"))
        } else if self.text.starts_with('+') || self.text.trim() != self.text {
            Err(Rejection::invalid("an amount has no space or plus sign"))
        } else {
            parse_integer(&self.text)
        }
    }
}

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(IntegerVisitor)
    }
}

struct IntegerVisitor;

impl Visitor<'_> for IntegerVisitor {
    type Value = Integer;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an integer, as a string or a number")
    }

    fn visit_str<E>(self, text: &str) -> Result<Integer, E> {
        Ok(Integer { text: text.into(), may_be_rounded: false })
    }

    fn visit_u64<E>(self, number: u64) -> Result<Integer, E> {
        Ok(Integer { text: number.to_string(), may_be_rounded: number > MAX_EXACT_NUMBER })
    }

    fn visit_i64<E>(self, number: i64) -> Result<Integer, E> {
        Ok(Integer { text: number.to_string(), may_be_rounded: number.unsigned_abs() > MAX_EXACT_NUMBER })
    }

    /// `Debug` keeps the point of `1.0`, which may be a rounded fraction.
    fn visit_f64<E>(self, number: f64) -> Result<Integer, E> {
        Ok(Integer { text: format!("{number:?}"), may_be_rounded: number.abs() > MAX_EXACT_NUMBER as f64 })
    }
}

pub fn parse_integer<T: FromStr<Err = ParseIntError>>(text: &str) -> Result<T, Rejection> {
    text.trim().parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
            Rejection::new("overflow", format_args!("the amount does not fit in {} bits", 8 * size_of::<T>()))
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
        let digits = ObjectBuilder::new().schema_type(Type::String).pattern(Some("^-?[0-9]{1,39}$"));
        let about = "An integer: of 128 bits in the ledger, and otherwise of 64. It is always written as a string. A number below 2^53 is accepted too.";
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
    fn from(Page { entries, next, .. }: Page) -> Self {
        let entry = |(key, value): (Vec<u8>, Vec<u8>)| KvEntry { key: key.into(), value: value.into() };
        Self { entries: entries.into_iter().map(entry).collect(), next: next.map(Bytes::from) }
    }
}
