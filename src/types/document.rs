//! Reads the TOML and JSON files that people edit and pass on, and says what is wrong with one.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::text::{printable, stray_character};

/// Of every kind of document.
pub const FORMAT: u32 = 1;

/// Read before the rest, so that another kind or a later format is named as such, whatever its other fields.
#[derive(Deserialize)]
struct Stamp {
    kind: Option<String>,
    format: Option<u32>,
}

impl Stamp {
    fn require(self, wanted: &str) -> Result<(), String> {
        if let Some(kind) = self.kind.filter(|kind| kind != wanted) {
            return Err(format!("its kind is \"{:.40}\", and this takes \"{wanted}\"", printable(kind.as_bytes())));
        }
        self.format.filter(|&found| found != FORMAT).map_or(Ok(()), |found| {
            Err(format!("it is in format {found}, and this program reads format {FORMAT}. Use a release that reads it"))
        })
    }
}

fn content(text: &str) -> Result<&str, String> {
    match text.trim_start_matches('\u{feff}') {
        text if text.trim().is_empty() => Err("it is empty".into()),
        text if text.contains("PRIVATE KEY-----") && !text.trim_start().starts_with('{') => {
            Err("it is a private key, which must stay on its host. To make its public card: quorate card KEY".into())
        }
        text => Ok(text),
    }
}

fn with_stray(cause: String, text: &str, line: usize) -> String {
    let stray = text.lines().nth(line.saturating_sub(1)).and_then(stray_character);
    stray.map_or(cause.clone(), |stray| format!("{cause}. That line has {stray}"))
}

/// `T` must have the fields `kind` and `format`.
pub fn from_toml<T: DeserializeOwned>(text: &str, kind: &str) -> Result<T, String> {
    let text = content(text)?;
    // What is not TOML at all may be a secret, so none of it is quoted.
    if let Err(error) = text.parse::<toml::Table>() {
        let line = 1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&b| b == b'\n').count();
        return Err(with_stray(format!("it is not TOML: at line {line}, {}", error.message()), text, line));
    }
    let wrong = |error: toml::de::Error| error.to_string().trim_end().to_owned();
    toml::from_str::<Stamp>(text).map_err(wrong)?.require(kind)?;
    toml::from_str(text).map_err(wrong)
}

/// `T` must have the fields `kind` and `format`.
pub fn from_json<T: DeserializeOwned>(text: &str, kind: &str) -> Result<T, String> {
    let text = content(text)?;
    if !text.trim_start().starts_with('{') {
        return Err("it is malformed: it is not a JSON object".into());
    }
    let wrong = |error: serde_json::Error| {
        with_stray(format!("it is malformed: {}", printable(error.to_string().as_bytes())), text, error.line())
    };
    serde_json::from_str::<Stamp>(text).map_err(wrong)?.require(kind)?;
    serde_json::from_str(text).map_err(wrong)
}

/// `None` unless it is a JSON object that has one.
pub fn kind_of_json(text: &str) -> Option<String> {
    serde_json::from_str::<Stamp>(content(text).ok()?).ok()?.kind
}

/// Bytes in either case, with any spaces around them.
pub mod hexadecimal {
    pub use hex::serialize;
    use serde::de::{Deserialize, Deserializer, Error};

    pub fn deserialize<'de, D: Deserializer<'de>, T: hex::FromHex>(text: D) -> Result<T, D::Error> {
        let wrong =
            |_| D::Error::custom("this must be hexadecimal digits of the right number, with nothing between them");
        T::from_hex(String::deserialize(text)?.trim()).map_err(wrong)
    }
}
