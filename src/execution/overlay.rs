//! One block's changes, laid over the stored state until they are written together.
//!
//! It keeps what was written, and only some of what was read: a small batch may read far more than fits in memory.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use super::{Change, StateReader, StoreError};
use crate::app::{State, Visitor};
use crate::crypto::lattice::StateSum;
use crate::types::limits::MIB;

const MAX_READ_BYTES: usize = 16 * MIB;
const ENTRY_OVERHEAD: usize = 96;

/// `None` marks a deleted key.
type Written = Option<Vec<u8>>;

fn weight(key: &[u8], value: Option<&[u8]>) -> usize {
    ENTRY_OVERHEAD + key.len() + value.map_or(0, <[u8]>::len)
}

pub struct Overlay<'a> {
    base: &'a dyn StateReader,
    written: BTreeMap<Vec<u8>, Written>,
    /// Stored values, which `finish` would otherwise read again. It is never iterated.
    read: HashMap<Vec<u8>, Written>,
    read_bytes: usize,
    /// What `written` held, if anything, for each key that the current operation has set.
    undo: Vec<(Vec<u8>, Option<Written>)>,
    work: usize,
    /// Kept from the application, which could turn it into a result that other replicas do not share.
    failure: Option<StoreError>,
}

impl<'a> Overlay<'a> {
    pub fn new(base: &'a dyn StateReader) -> Self {
        Self {
            base,
            written: BTreeMap::new(),
            read: HashMap::new(),
            read_bytes: 0,
            undo: Vec::new(),
            work: 0,
            failure: None,
        }
    }

    pub fn begin_operation(&mut self) {
        self.undo.clear();
        self.work = 0;
    }

    /// The bytes that it has read and written. Caching makes no difference, so replicas agree on this.
    pub fn operation_work(&self) -> usize {
        self.work
    }

    pub fn operation_wrote(&self) -> bool {
        !self.undo.is_empty()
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
    pub fn finish(mut self, sum: &mut StateSum) -> Result<Vec<Change>, StoreError> {
        self.failure.map_or(Ok(()), Err)?;
        let mut changes = Vec::with_capacity(self.written.len());
        for (key, new) in self.written {
            let old = self.read.remove(&key).map_or_else(|| self.base.get(&key), Ok)?;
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
        if let Some(value) = self.written.get(key).or_else(|| self.read.get(key)) {
            self.work += weight(key, value.as_deref());
            return value.clone();
        }
        let value = self.base.get(key).unwrap_or_else(|error| {
            self.failure.get_or_insert(error);
            None
        });
        self.work += weight(key, value.as_deref());
        self.read_bytes += weight(key, value.as_deref());
        if self.read_bytes <= MAX_READ_BYTES {
            self.read.insert(key.to_vec(), value.clone());
        }
        value
    }

    fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.work += weight(&key, value.as_deref());
        self.undo.push((key.clone(), self.written.insert(key, value)));
    }

    fn scan(&mut self, from: &[u8], visit: Visitor<'_>) {
        let mut visit = |key: &[u8], value: &[u8]| {
            self.work += weight(key, Some(value));
            visit(key, value)
        };
        let scanned = scan_through(&self.written, from, &mut visit, |visit| self.base.scan(from, visit));
        if let Err(error) = scanned {
            self.failure.get_or_insert(error);
        }
    }
}

/// Visits what `scan` would, as it is with these changes.
pub fn scan_through(
    changes: &BTreeMap<Vec<u8>, Written>,
    from: &[u8],
    visit: Visitor<'_>,
    scan: impl FnOnce(Visitor<'_>) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let mut changes = changes.range::<[u8], _>((Bound::Included(from), Bound::Unbounded)).peekable();
    let mut wanted = true;
    scan(&mut |key, value| {
        let mut replaced = false;
        while wanted && let Some((changed, new)) = changes.next_if(|(changed, _)| changed.as_slice() <= key) {
            replaced = changed == key;
            wanted = new.as_ref().is_none_or(|value| visit(changed, value));
        }
        wanted = wanted && (replaced || visit(key, value));
        wanted
    })?;
    while wanted && let Some((key, new)) = changes.next() {
        wanted = new.as_ref().is_none_or(|value| visit(key, value));
    }
    Ok(())
}
