//! One block's changes, laid over the stored state until they are written together.
//!
//! It keeps only what was written. A small batch may read or delete far more than fits in memory.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Change, StateReader, StoreError};
use crate::app::{State, Visitor};
use crate::crypto::lattice::StateSum;

/// `None` marks a deleted key.
type Written = Option<Vec<u8>>;

pub struct Overlay<'a> {
    base: &'a dyn StateReader,
    written: BTreeMap<Vec<u8>, Written>,
    /// What `written` held, if anything, for each key that the current operation has set.
    undo: Vec<(Vec<u8>, Option<Written>)>,
    /// Kept from the application, which could turn it into a result that other replicas do not share.
    failure: Option<StoreError>,
}

impl<'a> Overlay<'a> {
    pub fn new(base: &'a dyn StateReader) -> Self {
        Self { base, written: BTreeMap::new(), undo: Vec::new(), failure: None }
    }

    pub fn keep_operation(&mut self) {
        self.undo.clear();
    }

    pub fn undo_operation(&mut self) {
        for (key, before) in self.undo.drain(..).rev() {
            match before {
                Some(value) => self.written.insert(key, value),
                None => self.written.remove(&key),
            };
        }
    }

    /// The net changes in key order, with `sum` brought up to date.
    pub fn finish(self, sum: &mut StateSum) -> Result<Vec<Change>, StoreError> {
        self.failure.map_or(Ok(()), Err)?;
        let mut changes = Vec::with_capacity(self.written.len());
        for (key, new) in self.written {
            let old = self.base.get(&key)?;
            if old != new {
                old.iter().for_each(|value| sum.remove(&key, value));
                new.iter().for_each(|value| sum.add(&key, value));
                changes.push((key, new));
            }
        }
        Ok(changes)
    }
}

impl State for Overlay<'_> {
    fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        if let Some(value) = self.written.get(key) {
            return value.clone();
        }
        self.base.get(key).unwrap_or_else(|error| {
            self.failure.get_or_insert(error);
            None
        })
    }

    fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.undo.push((key.clone(), self.written.insert(key, value)));
    }

    fn scan(&mut self, from: &[u8], visit: Visitor<'_>) {
        let mut changes = self.written.range::<[u8], _>((Bound::Included(from), Bound::Unbounded)).peekable();
        let mut wanted = true;
        let scanned = self.base.scan(from, &mut |key, value| {
            let mut replaced = false;
            while wanted && let Some((changed, new)) = changes.next_if(|(changed, _)| changed.as_slice() <= key) {
                replaced = changed == key;
                wanted = new.as_ref().is_none_or(|value| visit(changed, value));
            }
            wanted = wanted && (replaced || visit(key, value));
            wanted
        });
        while wanted && let Some((key, new)) = changes.next() {
            wanted = new.as_ref().is_none_or(|value| visit(key, value));
        }
        if let Err(error) = scanned {
            self.failure.get_or_insert(error);
        }
    }
}
