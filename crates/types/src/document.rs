//! Reads the TOML and JSON files that people edit and pass on, and says what is wrong with one.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::text::{printable, stray_character};

/// Of every kind of document.
pub const FORMAT: u32 = 1;
const MAX_STRUCTURES: usize = 100_000;
const MAX_MARKS: usize = 1_000_000;
const MAX_ERROR_LINES: usize = 8;
/// The characters that are kept at each end of a long line.
const ERROR_LINE_END: usize = 120;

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

/// A parser's error quotes its input, which may be one line of many megabytes.
fn shortened(error: &str) -> String {
    let ends =
        |line: &str| match line.char_indices().nth_back(ERROR_LINE_END).filter(|_| line.len() > 8 * ERROR_LINE_END) {
            Some((tail, _)) => format!("{line:.ERROR_LINE_END$} ... {}", &line[tail..]),
            None => line.to_owned(),
        };
    Vec::from_iter(error.trim_end().lines().take(MAX_ERROR_LINES).map(ends)).join("\n")
}

/// The parser's memory goes by these, and not by the file's size.
fn require_few_parts(text: &str) -> Result<(), String> {
    let marks = text.bytes().filter(|byte| !byte.is_ascii_alphanumeric());
    match (marks.clone().filter(|byte| b"[{.=".contains(byte)).count(), marks.count()) {
        (..=MAX_STRUCTURES, ..=MAX_MARKS) => Ok(()),
        _ => Err(format!(
            "it has too many parts: the limits are {MAX_STRUCTURES} of the characters `[{{.=`, and {MAX_MARKS} that are \
             not letters or digits"
        )),
    }
}

fn require_toml(text: &str) -> Result<(), String> {
    require_few_parts(text)?;
    // What is not TOML at all may be a secret, so none of it is quoted.
    if let Err(error) = text.parse::<toml::Table>() {
        let line = 1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&b| b == b'\n').count();
        return Err(with_stray(shortened(&format!("it is not TOML: at line {line}, {}", error.message())), text, line));
    }
    Ok(())
}

/// `T` must have the fields `kind` and `format`.
pub fn from_toml<T: DeserializeOwned>(text: &str, kind: &str) -> Result<T, String> {
    let text = content(text)?;
    require_toml(text)?;
    let wrong = |error: toml::de::Error| shortened(&error.to_string());
    toml::from_str::<Stamp>(text).map_err(wrong)?.require(kind)?;
    toml::from_str(text).map_err(wrong)
}

/// Takes a list of tables out, and reads them one at a time, so that it may be as long as the file's size allows.
pub fn from_toml_with_list<T: DeserializeOwned, Item: DeserializeOwned>(
    text: &str,
    kind: &str,
    name: &str,
) -> Result<(T, Vec<Item>), String> {
    let (mut rest, mut tables, mut within) = (String::new(), Vec::<(usize, String)>::new(), false);
    let (first_line, inner) = (format!("[[{name}]]"), format!("{name}."));
    for (above, line) in text.split_inclusive('\n').enumerate() {
        if line.trim() == first_line {
            tables.push((above, String::new()));
            within = true;
        } else if line.trim_start().starts_with('[') {
            within &= line.trim_start().trim_start_matches('[').starts_with(&inner);
        }
        match tables.last_mut().filter(|_| within) {
            Some((_, table)) => {
                table.push_str(line);
                rest.push('\n');
            }
            None => rest.push_str(line),
        }
    }
    let (whole, mut items) = (from_toml(&rest, kind)?, Vec::new());
    for (above, table) in tables {
        let read = |text: &str| {
            require_toml(text)?;
            toml::from_str::<BTreeMap<String, Vec<Item>>>(text).map_err(|error| shortened(&error.to_string()))
        };
        // The second reading gives the error its line in the file.
        items.extend(read(&table).or_else(|_| read(&("\n".repeat(above) + &table)))?.into_values().flatten());
    }
    Ok((whole, items))
}

/// `T` must have the fields `kind` and `format`.
pub fn from_json<T: DeserializeOwned>(text: &str, kind: &str) -> Result<T, String> {
    let text = content(text)?;
    if !text.trim_start().starts_with('{') {
        return Err("it is malformed: it is not a JSON object".into());
    }
    let wrong = |error: serde_json::Error| {
        with_stray(
            shortened(&format!("it is malformed: {}", printable(error.to_string().as_bytes()))),
            text,
            error.line(),
        )
    };
    serde_json::from_str::<Stamp>(text).map_err(wrong)?.require(kind)?;
    serde_json::from_str(text).map_err(wrong)
}

/// The field of this name, if the text is a JSON object that has it, and has no `kind` of its own. Otherwise the text.
pub fn unwrapped<'a>(text: &'a str, field: &str) -> &'a str {
    let fields = content(text).ok().and_then(|text| serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok());
    fields
        .filter(|fields| !fields.contains_key("kind"))
        .and_then(|mut fields| fields.remove(field))
        .map_or(text, RawValue::get)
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
