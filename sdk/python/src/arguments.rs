//! Reads Python's values. Nothing is rounded or guessed, and each error names its argument.

use std::fmt::Display;
use std::str::FromStr;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyDict, PyInt, PyMapping, PyString};
use quorate_app::ledger::{AccountState, Metadata, Ref, Reversal, Transfer};
use quorate_app::modules::Callee;
use quorate_client::OperationId;
use quorate_types::crypto::PublicKey;
use quorate_types::message::ModuleName;

use crate::results::{Bytes, class};

const MAX_TRANSFERS: usize = 1_000_000;

pub struct Arguments<'py>(pub Option<Bound<'py, PyDict>>);

impl Arguments<'_> {
    /// One that was not passed counts as `None`.
    pub fn get<T: FromPython>(&self, name: &str) -> PyResult<T> {
        match self.0.as_ref().map(|arguments| arguments.get_item(name)).transpose()?.flatten() {
            Some(value) => named(name, &value),
            None => T::absent().ok_or_else(|| PyTypeError::new_err(format!("{name} is missing"))),
        }
    }
}

pub trait FromPython: Sized {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self>;

    fn absent() -> Option<Self> {
        None
    }
}

pub fn named<T: FromPython>(name: impl Display, value: &Bound<'_, PyAny>) -> PyResult<T> {
    let py = value.py();
    T::from_python(value).map_err(|error| match format!("{name}: {}", error.value(py)) {
        message if error.is_instance_of::<PyTypeError>(py) => PyTypeError::new_err(message),
        message if error.is_instance_of::<PyValueError>(py) => PyValueError::new_err(message),
        _ => error,
    })
}

macro_rules! field {
    ($value:expr, $name:literal) => {
        named($name, &$value.getattr(intern!($value.py(), $name))?)?
    };
}

fn expected<T>(what: &str, value: &Bound<'_, PyAny>) -> PyResult<T> {
    Err(PyTypeError::new_err(format!("expected {what}, not {}", value.get_type().name()?)))
}

macro_rules! require_class {
    ($value:expr, $class:ident) => {
        if !$value.is_instance(class!($value.py(), $class))? {
            return expected(concat!("a ", stringify!($class)), $value);
        }
    };
}

fn parse<T: FromStr<Err: Display>>(text: &str) -> PyResult<T> {
    text.parse().map_err(|error: T::Err| PyValueError::new_err(error.to_string()))
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl FromPython for $type {
            fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
                if !value.is_instance_of::<PyInt>() || value.is_instance_of::<PyBool>() {
                    return expected("an int", value);
                }
                let range = |_| PyValueError::new_err(format!("it must be from {} to {}", Self::MIN, Self::MAX));
                value.extract().map_err(range)
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, i64, i128);

macro_rules! parsed {
    ($($type:ty),*) => {$(
        impl FromPython for $type {
            fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
                parse(&String::from_python(value)?)
            }
        }
    )*};
}

parsed!(PublicKey, Ref, OperationId, ModuleName);

impl FromPython for Callee {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<PyString>() {
            ModuleName::from_python(value).map(Self::Module)
        } else {
            u16::from_python(value).map(Self::Application)
        }
    }
}

impl<T: FromPython> FromPython for Option<T> {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if value.is_none() { Ok(None) } else { T::from_python(value).map(Some) }
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

impl FromPython for bool {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        value.cast::<PyBool>().map_or_else(|_| expected("a bool", value), |value| Ok(value.is_true()))
    }
}

impl FromPython for String {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        value.cast::<PyString>().map_or_else(|_| expected("a str", value), |text| Ok(text.to_str()?.into()))
    }
}

impl FromPython for Bytes {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(bytes) = value.cast::<PyBytes>() {
            Ok(Self(bytes.as_bytes().into()))
        } else if let Ok(bytes) = value.cast::<PyByteArray>() {
            Ok(Self(bytes.to_vec()))
        } else if let Ok(text) = value.cast::<PyString>() {
            Ok(Self(text.to_str()?.into()))
        } else {
            expected("bytes or a str", value)
        }
    }
}

/// Where a page starts.
pub struct Hex<const BYTES: usize>(pub [u8; BYTES]);

impl<const BYTES: usize> FromPython for Hex<BYTES> {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut bytes = [0; BYTES];
        let decoded = hex::decode_to_slice(String::from_python(value)?.trim(), &mut bytes);
        decoded.map(|()| Self(bytes)).map_err(|_| PyValueError::new_err("it is not the `next` of such a page"))
    }
}

impl FromPython for AccountState {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        match String::from_python(value)?.as_str() {
            "open" => Ok(Self::Open),
            "frozen" => Ok(Self::Frozen),
            "closed" => Ok(Self::Closed),
            _ => Err(PyValueError::new_err("it must be open, frozen or closed")),
        }
    }
}

impl FromPython for Metadata {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let Ok(mapping) = value.cast::<PyMapping>() else { return expected("a mapping", value) };
        if mapping.is_empty()? {
            return Ok(Self::new());
        }
        let entry = |item: Bound<'_, PyAny>| {
            let name: String = named("a name", &item.get_item(0)?)?;
            named(format_args!("{name:?}"), &item.get_item(1)?).map(|value| (name, value))
        };
        mapping.items()?.iter().map(entry).collect()
    }
}

impl FromPython for Reversal {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        require_class!(value, Reversal);
        Ok(Self::new(field!(value, "ref"), field!(value, "leg"), field!(value, "amount")))
    }
}

struct Leg(String, String, i128);

impl FromPython for Leg {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        require_class!(value, Leg);
        Ok(Self(field!(value, "from_"), field!(value, "to"), field!(value, "amount")))
    }
}

impl FromPython for Transfer {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        require_class!(value, Transfer);
        let id: String = field!(value, "id");
        let mut transfer = Self::new(id);
        for (number, leg) in (1..).zip(value.getattr(intern!(value.py(), "legs"))?.try_iter()?) {
            let Leg(from, to, amount) = named(format_args!("leg {number}"), &leg?)?;
            transfer = transfer.leg(from, to, amount);
        }
        transfer.memo = field!(value, "memo");
        transfer.hold = field!(value, "hold_ms");
        transfer.settler = field!(value, "settler");
        transfer.offer = field!(value, "offer_ms");
        transfer.reverses = field!(value, "reverses");
        transfer.metadata = field!(value, "metadata");
        Ok(transfer)
    }
}

pub struct Transfers(pub Vec<Transfer>);

impl FromPython for Transfers {
    fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let read = |(index, transfer): (usize, PyResult<Bound<'_, PyAny>>)| {
            if index == MAX_TRANSFERS {
                return Err(PyValueError::new_err(format!("one call takes at most {MAX_TRANSFERS}")));
            }
            value.py().check_signals()?;
            named(format_args!("at index {index}"), &transfer?)
        };
        value.try_iter()?.enumerate().map(read).collect::<PyResult<_>>().map(Self)
    }
}
