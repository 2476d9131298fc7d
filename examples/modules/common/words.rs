//! Operations are words, with one space between them. Each function here refuses a word that it cannot read.

use alloc::{string::String, vec::Vec};

use crate::quorate::{self, Party, refuse};

/// Ten years.
const MAX_SECONDS: u64 = 10 * 366 * 86_400;

pub fn input() -> String {
    String::from_utf8(quorate::input()).unwrap_or_else(|_| refuse("invalid", "the input is not UTF-8"))
}

pub fn split(text: &str) -> Vec<&str> {
    text.split(' ').collect()
}

/// The number of a deal or an auction.
pub fn number(word: &str) -> u64 {
    word.parse().unwrap_or_else(|_| refuse("invalid", "expected a number"))
}

pub fn amount(word: &str) -> i128 {
    let amount = word.parse().ok().filter(|amount| *amount >= 0);
    amount.unwrap_or_else(|| refuse("invalid", "an amount is a whole number, from 0 up to what fits in 128 bits"))
}

/// Reads seconds, and gives milliseconds.
pub fn period(word: &str) -> u64 {
    let seconds = word.parse().ok().filter(|seconds| (1..=MAX_SECONDS).contains(seconds));
    seconds.unwrap_or_else(|| refuse("invalid", "a period is a number of seconds, from 1 up to ten years")) * 1000
}

pub fn digest(word: &str) -> [u8; 32] {
    quorate::parse_hex(word).unwrap_or_else(|| refuse("invalid", "a key or a digest is 64 hexadecimal digits"))
}

/// Reads a key, and gives the party that it acts for.
pub fn party(word: &str) -> Party {
    quorate::party_of(&digest(word))
}
