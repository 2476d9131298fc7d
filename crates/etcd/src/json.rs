//! Protobuf's JSON form, as etcd writes and reads it: 64-bit numbers as strings, bytes in base64, and no default value.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::{Map, Value};

/// `names` are those of an enumeration's values.
pub trait Json: Sized {
    fn to_json(&self, names: &[&str]) -> Value;
    fn from_json(json: Value, names: &[&str]) -> Result<Self, String>;
}

pub fn object(json: Value) -> Result<Map<String, Value>, String> {
    if let Value::Object(fields) = json { Ok(fields) } else { Err("it must be an object".into()) }
}

/// Its name may be in camel case. As in etcd, a field that is not known is ignored.
pub fn take_field<T: Json + Default>(fields: &mut Map<String, Value>, name: &str, names: &[&str]) -> Result<T, String> {
    let letters = |name: &str| name.replace('_', "").to_ascii_lowercase();
    match fields.iter_mut().find(|(given, _)| letters(given) == letters(name)).map(|(_, value)| value.take()) {
        None | Some(Value::Null) => Ok(T::default()),
        Some(value) => T::from_json(value, names).map_err(|why| format!("{name}: {why}")),
    }
}

macro_rules! wide_integers {
    ($($kind:ty),*) => {$(
        impl Json for $kind {
            fn to_json(&self, _: &[&str]) -> Value {
                self.to_string().into()
            }

            fn from_json(json: Value, _: &[&str]) -> Result<Self, String> {
                let text = json.as_str().map_or_else(|| json.to_string(), String::from);
                text.parse().map_err(|_| "it must be a 64-bit integer".into())
            }
        }
    )*};
}

wide_integers!(i64, u64);

impl Json for i32 {
    fn to_json(&self, names: &[&str]) -> Value {
        names.get(*self as usize).map_or((*self).into(), |&name| name.into())
    }

    fn from_json(json: Value, names: &[&str]) -> Result<Self, String> {
        let known = (0..).zip(names).find(|(number, name)| json == **name || json == *number);
        known.map(|(number, _)| number).ok_or_else(|| format!("it must be one of {}", names.join(", ")))
    }
}

impl Json for bool {
    fn to_json(&self, _: &[&str]) -> Value {
        (*self).into()
    }

    fn from_json(json: Value, _: &[&str]) -> Result<Self, String> {
        json.as_bool().ok_or("it must be true or false".into())
    }
}

impl Json for String {
    fn to_json(&self, _: &[&str]) -> Value {
        self.as_str().into()
    }

    fn from_json(json: Value, _: &[&str]) -> Result<Self, String> {
        if let Value::String(text) = json { Ok(text) } else { Err("it must be a string".into()) }
    }
}

impl Json for Bytes {
    fn to_json(&self, _: &[&str]) -> Value {
        BASE64_STANDARD.encode(self).into()
    }

    fn from_json(json: Value, names: &[&str]) -> Result<Self, String> {
        BASE64_STANDARD
            .decode(String::from_json(json, names)?)
            .map(Self::from)
            .map_err(|_| "it must be in base64".into())
    }
}

impl<T: Json> Json for Option<T> {
    fn to_json(&self, names: &[&str]) -> Value {
        self.as_ref().map_or(Value::Null, |value| value.to_json(names))
    }

    fn from_json(json: Value, names: &[&str]) -> Result<Self, String> {
        T::from_json(json, names).map(Some)
    }
}

impl<T: Json> Json for Vec<T> {
    fn to_json(&self, names: &[&str]) -> Value {
        self.iter().map(|item| item.to_json(names)).collect()
    }

    fn from_json(json: Value, names: &[&str]) -> Result<Self, String> {
        let Value::Array(items) = json else { return Err("it must be an array".into()) };
        items.into_iter().map(|item| T::from_json(item, names)).collect()
    }
}
