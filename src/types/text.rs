//! Users' bytes as text that is safe to show.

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
