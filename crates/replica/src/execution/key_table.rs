//! A table of state keys that is quick to look up, and is put in order only for a scan.
//!
//! Execution waits mostly for memory, so a short key lies in the table itself.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Bound;

use indexmap::IndexMap;
use quorate_app::Visitor;
use smallvec::SmallVec;

use super::StoreError;

pub type Key = SmallVec<[u8; 40]>;
/// `None` marks a key that has no value.
pub type Value = Option<Vec<u8>>;
pub type Change = (Key, Value);

/// Its order is that of insertion, and never of hashes.
pub struct KeyTable<T> {
    /// None may be removed.
    pub entries: IndexMap<Key, T, ahash::RandomState>,
    /// The places of the entries that a scan must see: in order as of the last scan, and those added since.
    places: RefCell<(BTreeMap<Key, usize>, Vec<usize>)>,
}

impl<T> Default for KeyTable<T> {
    fn default() -> Self {
        Self { entries: IndexMap::default(), places: RefCell::default() }
    }
}

impl<T> KeyTable<T> {
    pub fn show_to_scans(&mut self, place: usize) {
        self.places.get_mut().1.push(place);
    }

    fn key(&self, place: usize) -> &Key {
        self.entries.get_index(place).expect("no entry is removed").0
    }

    /// Visits what `scan` would, as it is with the changes that these entries stand for.
    /// It applies none beyond `prefix`, so `visit` must stop there.
    pub fn scan_over(
        &self,
        change: impl Fn(&T) -> Option<&Value>,
        (prefix, from): (&[u8], &[u8]),
        visit: Visitor<'_>,
        scan: impl FnOnce(Visitor<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let (places, newer) = &mut *self.places.borrow_mut();
        places.extend(newer.drain(..).map(|place| (self.key(place).clone(), place)));
        let later = places.range::<[u8], _>((Bound::Included(from), Bound::Unbounded));
        let later = later.take_while(|(key, _)| key.starts_with(prefix));
        let later = later.map(|(key, &place)| (&key[..], change(&self.entries[place]).map(Option::as_deref)));
        scan_over(later, visit, scan)
    }
}

/// Visits what `scan` would, as it is with these changes. They are in order of key, and `None` changes nothing.
pub fn scan_over<'a>(
    changes: impl Iterator<Item = (&'a [u8], Option<Option<&'a [u8]>>)>,
    visit: Visitor<'_>,
    scan: impl FnOnce(Visitor<'_>) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let (mut later, mut wanted) = (changes.peekable(), true);
    scan(&mut |key, value| {
        let mut replaced = false;
        while wanted && let Some((changed, new)) = later.next_if(|(changed, _)| *changed <= key) {
            replaced = changed == key && new.is_some();
            wanted = new.flatten().is_none_or(|value| visit(changed, value));
        }
        wanted = wanted && (replaced || visit(key, value));
        wanted
    })?;
    while wanted && let Some((key, new)) = later.next() {
        wanted = new.flatten().is_none_or(|value| visit(key, value));
    }
    Ok(())
}
