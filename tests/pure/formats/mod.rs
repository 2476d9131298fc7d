//! The formats, byte for byte. They are released, so no line of these files may change. The files `*-2.txt` hold
//! what version 2 adds.

mod execution;
mod rules;
mod signed;
mod values;
mod wire;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::codec;

#[derive(Default)]
struct Lines(Vec<String>);

impl Lines {
    fn text(&mut self, name: &str, value: impl std::fmt::Display) {
        self.0.push(format!("{name}: {value}"));
    }

    /// It must also decode, to a value with the same bytes.
    fn value<T: BorshSerialize + BorshDeserialize>(&mut self, name: &str, value: T) {
        let bytes = codec::encode(&value);
        assert_eq!(codec::encode(&codec::decode::<T>(&bytes).unwrap()), bytes, "{name}");
        self.text(name, hex::encode(bytes));
    }

    /// Every variant of an enum, in order. One that is added fails here until it is pinned too.
    fn variants<T: BorshSerialize + BorshDeserialize>(&mut self, name: &str, all: impl IntoIterator<Item = T>) {
        let mut count = 0;
        for value in all {
            assert_eq!(codec::encode(&value)[0], count, "{name}");
            self.value(&format!("{name} {count}"), value);
            count += 1;
        }
        let next = codec::decode::<T>(&[count]).err().map(|error| error.to_string());
        assert!(next.is_some_and(|error| error.contains("Unexpected variant")), "{name} has a variant {count}");
    }

    fn differences(&self, pinned: &str) -> Vec<String> {
        let gone = pinned.lines().filter(|line| !self.0.iter().any(|own| own == line)).map(|line| format!("-{line}"));
        let new = self.0.iter().filter(|own| !pinned.lines().any(|line| line == *own)).map(|own| format!("+{own}"));
        gone.chain(new).collect()
    }

    #[track_caller]
    fn must_be(&self, pinned: &str) {
        let differences = self.differences(pinned);
        assert!(differences.is_empty(), "a format has changed:\n{}\n", differences.join("\n"));
    }
}

#[test]
fn a_changed_missing_or_unpinned_line_is_a_difference() {
    let mut lines = Lines::default();
    lines.value("a", 1u16);
    assert!(lines.differences("a: 0100\n").is_empty());
    assert_eq!(lines.differences("a: 0101\n"), ["-a: 0101", "+a: 0100"]);
    assert_eq!(lines.differences("a: 0100\nb: 00\n"), ["-b: 00"]);
    assert_eq!(lines.differences(""), ["+a: 0100"]);
}
