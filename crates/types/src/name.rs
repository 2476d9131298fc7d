//! What people call the holder of a key.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::codec;
use crate::crypto::PublicKey;
use crate::limits::MAX_NAME_BYTES;

/// One short line, with no character that could steer a terminal, hide itself or end a quotation.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

pub type Names = BTreeMap<PublicKey, Name>;

/// Whether a name decodes decides a result, so this must not depend on a version of Unicode.
fn is_allowed(character: char) -> bool {
    !matches!(
        character,
        '\0'..='\x1f'
            | '"'
            | '\\'
            | '\x7f'..='\u{a0}'
            | '\u{ad}'
            | '\u{61c}'
            | '\u{180e}'
            | '\u{2000}'..='\u{200f}'
            | '\u{201c}'..='\u{201f}'
            | '\u{2028}'..='\u{202f}'
            | '\u{205f}'..='\u{206f}'
            | '\u{feff}'
            | '\u{fff0}'..='\u{ffff}'
            | '\u{e0000}'..
    )
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What follows an id or a key in a sentence: the name in brackets, or nothing.
    pub fn aside(name: Option<&Self>) -> String {
        name.map(|name| format!(" (\"{name}\")")).unwrap_or_default()
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_matches(' ');
        match text.chars().find(|&character| !is_allowed(character)) {
            Some(character) => Err(format!("a name may not hold the character {}", character.escape_default())),
            None if (1..=MAX_NAME_BYTES).contains(&text.len()) => Ok(Self(text.into())),
            None => Err(format!("a name is from 1 to {MAX_NAME_BYTES} bytes long")),
        }
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl BorshDeserialize for Name {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        let text = String::deserialize_reader(reader)?;
        text.parse().ok().filter(|name: &Self| name.0 == text).ok_or_else(|| codec::refuse("not a name"))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_any_short_line_that_shows_as_it_is() {
        for name in ["North Bank", "Zoë O’Neill", "東京", "a&b <c>", &"n".repeat(MAX_NAME_BYTES)] {
            assert_eq!(format!(" {name} ").parse::<Name>().unwrap().as_str(), name);
        }
        for name in ["", " ", "a\nb", "\x1b[2J", "a\") and (\"b", "a\u{202e}b", "a\u{200b}", &"n".repeat(65)] {
            assert!(name.parse::<Name>().is_err(), "{name:?}");
            assert!(codec::decode::<Name>(&codec::encode(&name.to_owned())).is_err(), "{name:?}");
        }
    }
}
