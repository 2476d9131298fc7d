//! Structs in the state. A record is its fields in order, with numbers low byte first.

use alloc::{string::String, vec::Vec};

use crate::quorate::{self, Party};

pub trait Record: Sized {
    fn encode(&self, bytes: &mut Vec<u8>);

    /// Takes a value off the front.
    fn decode(bytes: &mut &[u8]) -> Option<Self>;

    fn load(key: impl AsRef<[u8]>) -> Option<Self> {
        quorate::get(key).map(|bytes| Self::decode(&mut &bytes[..]).expect("the state holds another kind of record"))
    }

    fn save(&self, key: impl AsRef<[u8]>) {
        let mut bytes = Vec::with_capacity(256);
        self.encode(&mut bytes);
        quorate::put(key, bytes);
    }
}

/// Counts 1, 2, 3 and so on under this key.
pub fn next_number(key: &str) -> u64 {
    let number = u64::load(key).unwrap_or(0) + 1;
    number.save(key);
    number
}

/// Declares a struct that is a [`Record`].
#[macro_export]
macro_rules! record {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        $visibility struct $name {
            $($(#[$field_doc])* $field: $type,)*
        }

        impl $crate::record::Record for $name {
            fn encode(&self, bytes: &mut alloc::vec::Vec<u8>) {
                $($crate::record::Record::encode(&self.$field, bytes);)*
            }

            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::record::Record::decode(bytes)?,)* })
            }
        }
    };
}

impl<const N: usize> Record for [u8; N] {
    fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(self);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off(..N)?.try_into().ok()
    }
}

/// Stores a type as an array of bytes.
macro_rules! as_array {
    ($type:ty, $to:expr, $from:expr) => {
        impl Record for $type {
            fn encode(&self, bytes: &mut Vec<u8>) {
                $to(*self).encode(bytes);
            }

            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                Record::decode(bytes).map($from)
            }
        }
    };
}

as_array!(u64, u64::to_le_bytes, u64::from_le_bytes);
as_array!(i128, i128::to_le_bytes, i128::from_le_bytes);
as_array!(bool, |value| [u8::from(value)], |[byte]: [u8; 1]| byte != 0);
as_array!(Party, |Party(key)| key, Party);

impl Record for String {
    fn encode(&self, bytes: &mut Vec<u8>) {
        self.len().to_le_bytes().encode(bytes);
        bytes.extend_from_slice(self.as_bytes());
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let length = usize::from_le_bytes(Record::decode(bytes)?);
        str::from_utf8(bytes.split_off(..length)?).ok().map(String::from)
    }
}
