//! What people type, and users' bytes as text that is safe to show.

use std::time::Duration;

/// Stored bytes as one line that cannot steer a terminal.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\'' => text.push(character),
                _ if character.is_ascii() || !character.is_alphanumeric() => text.extend(character.escape_debug()),
                _ => text.push(character),
            }
        }
        text.push_str(&chunk.invalid().escape_ascii().to_string());
    }
    text
}

/// The first character that a mail program or a word processor may have put in place of a plain one.
pub fn stray_character(text: &str) -> Option<&'static str> {
    text.chars().find_map(|character| match character {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => Some("a no-break space; type a plain one"),
        '\u{2018}'..='\u{201f}' => Some("a curly quote; type a straight one"),
        '\u{2010}'..='\u{2015}' => Some("a long dash; type a plain hyphen"),
        '\u{200b}'..='\u{200f}' | '\u{feff}' => Some("an invisible character; type it again"),
        _ => None,
    })
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    if allowed.contains(&duration) { Ok(duration) } else { Err("a duration is from 1ms to 24h".into()) }
}
