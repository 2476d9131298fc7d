//! One block's changes, laid over the stored state until they are written together.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Change, StateReader, StoreError};
use crate::app::{State, Visitor};
use crate::crypto::lattice::StateSum;

pub struct Overlay<'a> {
    base: &'a dyn StateReader,
    touched: BTreeMap<Vec<u8>, Entry>,
    /// What the current operation overwrote.
    undo: Vec<Change>,
    /// Kept from the application, which could turn it into a result that other replicas do not share.
    failure: Option<StoreError>,
}

struct Entry {
    stored: Option<Vec<u8>>,
    current: Option<Vec<u8>>,
}

impl<'a> Overlay<'a> {
    pub fn new(base: &'a dyn StateReader) -> Self {
        Self { base, touched: BTreeMap::new(), undo: Vec::new(), failure: None }
    }

    pub fn keep_operation(&mut self) {
        self.undo.clear();
    }

    pub fn undo_operation(&mut self) {
        for (key, value) in self.undo.drain(..).rev() {
            self.touched.entry(key).and_modify(|entry| entry.current = value);
        }
    }

    /// The net changes in key order, with `sum` brought up to date.
    pub fn finish(self, sum: &mut StateSum) -> Result<Vec<Change>, StoreError> {
        self.failure.map_or(Ok(()), Err)?;
        let changed = self.touched.into_iter().filter(|(_, entry)| entry.stored != entry.current);
        let apply = |(key, entry): (Vec<u8>, Entry)| {
            entry.stored.iter().for_each(|value| sum.remove(&key, value));
            entry.current.iter().for_each(|value| sum.add(&key, value));
            (key, entry.current)
        };
        Ok(changed.map(apply).collect())
    }

    fn read_base(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        self.base.get(key).unwrap_or_else(|error| {
            self.failure.get_or_insert(error);
            None
        })
    }
}

impl State for Overlay<'_> {
    /// Reads are not kept: a block may read far more than fits in memory.
    fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        match self.touched.get(key) {
            Some(entry) => entry.current.clone(),
            None => self.read_base(key),
        }
    }

    fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        let previous = match self.touched.get_mut(&key) {
            Some(entry) => std::mem::replace(&mut entry.current, value),
            None => {
                let stored = self.read_base(&key);
                self.touched.insert(key.clone(), Entry { stored: stored.clone(), current: value });
                stored
            }
        };
        self.undo.push((key, previous));
    }

    fn scan(&mut self, from: &[u8], visit: Visitor<'_>) {
        let mut changes = self.touched.range::<[u8], _>((Bound::Included(from), Bound::Unbounded)).peekable();
        let mut wanted = true;
        let scanned = self.base.scan(from, &mut |key, value| {
            let mut replaced = false;
            while wanted && let Some((changed, entry)) = changes.next_if(|(changed, _)| changed.as_slice() <= key) {
                replaced = changed == key;
                wanted = entry.current.as_ref().is_none_or(|value| visit(changed, value));
            }
            wanted = wanted && (replaced || visit(key, value));
            wanted
        });
        while wanted && let Some((key, entry)) = changes.next() {
            wanted = entry.current.as_ref().is_none_or(|value| visit(key, value));
        }
        if let Err(error) = scanned {
            self.failure.get_or_insert(error);
        }
    }
}
