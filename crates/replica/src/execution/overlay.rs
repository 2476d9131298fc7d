//! One block's changes, laid over the stored state until they are written together.
//!
//! It keeps what was written, and only some of what was read: a small batch may read far more than fits in memory.

use std::cell::Cell;
use std::collections::BTreeMap;

use borsh::BorshDeserialize;
use indexmap::map::raw_entry_v1::{RawEntryApiV1, RawEntryMut};
use quorate_app::{State, Visitor};
use quorate_types::codec;
use quorate_types::limits::{ENTRY_WORK_BYTES, MIB};

use super::key_table::KeyTable;
use super::{Change, Key, StateReader, StoreError, Value, executed_requests};

const PASSED_ENTRY_WORK: usize = 32;
const MAX_READ_BYTES: usize = 16 * MIB;

fn weight(key: &[u8], value: Option<&[u8]>) -> usize {
    ENTRY_WORK_BYTES + key.len() + value.map_or(0, <[u8]>::len)
}

#[derive(Default)]
struct Touched {
    /// If it has been read.
    stored: Option<Value>,
    written: Option<Value>,
}

pub struct Overlay<'a> {
    base: &'a dyn StateReader,
    touched: KeyTable<Touched>,
    read_bytes: usize,
    /// The place of each key that the current operation has set, and what had been written there.
    undo: Vec<(usize, Option<Value>)>,
    work: usize,
    /// By every operation so far, undone or not.
    written_bytes: usize,
    /// Kept from the application, which could turn it into a result that other replicas do not share.
    failure: Option<StoreError>,
    /// Whether the store's code is running, and not an application's.
    in_store: Cell<bool>,
}

impl<'a> Overlay<'a> {
    pub fn new(base: &'a dyn StateReader) -> Self {
        Self {
            base,
            touched: KeyTable::default(),
            read_bytes: 0,
            undo: Vec::new(),
            work: 0,
            written_bytes: 0,
            failure: None,
            in_store: Cell::new(false),
        }
    }

    pub fn reserve(&mut self, entries: usize) {
        self.touched.entries.reserve(entries);
    }

    /// A value that the cluster itself wrote.
    pub fn load<T: BorshDeserialize>(&mut self, key: &[u8]) -> Option<T> {
        codec::decode(&self.get(key)?).inspect_err(|_| self.report_damage()).ok()
    }

    pub fn begin_operation(&mut self) {
        self.undo.clear();
        self.work = 0;
    }

    pub fn operation_wrote(&self) -> bool {
        !self.undo.is_empty()
    }

    pub fn written_bytes(&self) -> usize {
        self.written_bytes
    }

    /// Whether the entries that the operation has set are larger in all than they were. It reads them again.
    pub fn operation_grew(&mut self) -> bool {
        let mut earliest = BTreeMap::new();
        self.undo.iter().for_each(|(place, before)| _ = earliest.entry(*place).or_insert_with(|| before.clone()));
        let (mut was, mut is) = (0, 0);
        for (place, before) in earliest {
            let (key, touched) = self.touched.entries.get_index(place).expect("nothing is removed");
            let size = |value: &Value| value.as_ref().map_or(0, |value| key.len() + value.len());
            is += touched.written.as_ref().map_or(0, size);
            match before.map_or_else(|| self.base.get(key), Ok) {
                Ok(before) => was += size(&before),
                Err(error) => _ = self.failure.get_or_insert(error),
            }
        }
        is > was
    }

    /// After a panic: whether it was the store's, which is this replica's alone and must decide no result.
    pub fn stopped_in_store(&self) -> bool {
        self.in_store.get()
    }

    pub fn undo_operation(&mut self) {
        self.undo_from(0);
    }

    fn undo_from(&mut self, write: usize) {
        self.undo.drain(write..).rev().for_each(|(place, before)| self.touched.entries[place].written = before);
    }

    /// Returns how many of this block's deletions and undone writes it came to.
    fn scan_counting(&mut self, prefix: &[u8], from: &[u8], visit: Visitor<'_>) -> usize {
        let mut visit = |key: &[u8], value: &[u8]| {
            if !key.starts_with(prefix) {
                return false;
            }
            self.work += weight(key, Some(value));
            self.in_store.set(false);
            let goes_on = visit(key, value);
            self.in_store.set(true);
            goes_on
        };
        self.in_store.set(true);
        let (stored, passed) = (|visit: Visitor<'_>| self.base.scan(from, visit), Cell::new(0));
        let scanned = self.touched.scan_over(
            |it| {
                passed.set(passed.get() + usize::from(!matches!(it.written, Some(Some(_)))));
                it.written.as_ref()
            },
            (prefix, from),
            &mut visit,
            stored,
        );
        if let Err(error) = scanned {
            self.failure.get_or_insert(error);
        }
        self.in_store.set(false);
        passed.get()
    }

    /// The system's changes come first, in key order.
    pub fn finish(self) -> Result<Vec<Change>, StoreError> {
        let is_system = |key: &[u8]| key.starts_with(&quorate_app::SYSTEM.to_be_bytes());
        // Rights and members follow the system's, and must not see a change where there is none. Deleting what is absent
        // costs no allowance, so it must store nothing.
        let is_checked =
            |key: &[u8], value: &Value| if is_system(key) { !executed_requests::holds(key) } else { value.is_none() };
        let mut changes = self.changes(is_checked)?;
        let mut systems = Vec::from_iter(changes.extract_if(.., |(key, _)| is_system(key)));
        systems.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        changes.splice(..0, systems);
        Ok(changes)
    }

    pub fn changes_anything(self) -> Result<bool, StoreError> {
        self.changes(|_, _| true).map(|changes| !changes.is_empty())
    }

    /// A write that leaves the value as it was is left out, if the key was read or `is_checked`.
    fn changes(self, is_checked: impl Fn(&[u8], &Value) -> bool) -> Result<Vec<Change>, StoreError> {
        self.failure.map_or(Ok(()), Err)?;
        let mut changes = Vec::with_capacity(self.touched.entries.len());
        for (key, Touched { mut stored, written }) in self.touched.entries {
            let Some(value) = written else { continue };
            if stored.is_none() && is_checked(&key, &value) {
                stored = Some(self.base.get(&key)?);
            }
            if stored.as_ref() != Some(&value) {
                changes.push((key, value));
            }
        }
        Ok(changes)
    }
}

impl State for Overlay<'_> {
    fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        let mut copy = None;
        self.with_value(key, &mut |value| copy = value.map(<[u8]>::to_vec));
        copy
    }

    fn with_value(&mut self, key: &[u8], read: &mut dyn FnMut(Option<&[u8]>)) {
        let hash = self.touched.entries.hasher().hash_one(key);
        let entry = self.touched.entries.raw_entry_mut_v1().from_key_hashed_nocheck(hash, key);
        if let RawEntryMut::Occupied(known) = &entry
            && let Some(value) = known.get().written.as_ref().or(known.get().stored.as_ref())
        {
            self.work += weight(key, value.as_deref());
            return read(value.as_deref());
        }
        self.in_store.set(true);
        let value = self.base.get(key).unwrap_or_else(|error| {
            self.failure.get_or_insert(error);
            None
        });
        self.in_store.set(false);
        self.work += weight(key, value.as_deref());
        self.read_bytes += weight(key, value.as_deref());
        read(value.as_deref());
        if self.read_bytes <= MAX_READ_BYTES {
            let touched = match entry {
                RawEntryMut::Occupied(entry) => entry.into_mut(),
                RawEntryMut::Vacant(entry) => {
                    entry.insert_hashed_nocheck(hash, Key::from_slice(key), Touched::default()).1
                }
            };
            touched.stored = Some(value);
        }
    }

    fn report_damage(&mut self) {
        self.failure.get_or_insert(StoreError::Damaged("an entry of the state does not decode".into()));
    }

    fn fail(&mut self, cause: String) {
        self.failure.get_or_insert(StoreError::Failed(cause));
    }

    fn work(&self) -> usize {
        self.work
    }

    fn count_work(&mut self, bytes: usize) {
        self.work += bytes;
    }

    fn all_or_nothing(&mut self, step: &mut dyn FnMut(&mut dyn State) -> bool) {
        let earlier = self.undo.len();
        if !step(self) {
            self.undo_from(earlier);
        }
    }

    fn set(&mut self, key: &[u8], value: Option<Vec<u8>>) {
        self.work += weight(key, value.as_deref());
        self.written_bytes += value.as_ref().map_or(0, |value| key.len() + value.len());
        let entry = self.touched.entries.entry(Key::from_slice(key));
        let (place, before) = (entry.index(), entry.or_default().written.replace(value));
        if before.is_none() {
            self.touched.show_to_scans(place);
        }
        self.undo.push((place, before));
    }

    fn scan(&mut self, from: &[u8], visit: Visitor<'_>) {
        self.scan_counting(&[], from, visit);
    }

    fn scan_within(&mut self, prefix: &[u8], from: &[u8], visit: Visitor<'_>) {
        let passed = self.scan_counting(prefix, from, visit);
        self.work += PASSED_ENTRY_WORK * passed;
    }
}
