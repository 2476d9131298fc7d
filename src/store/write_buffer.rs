//! The changes of many blocks, each key with its latest value. They lie in one allocation, and are put in order only
//! when something needs that.

use std::sync::{Arc, LazyLock, Mutex};

use hashbrown::HashTable;

/// A place counts in these, so that it fits in 32 bits.
const WORD: usize = 8;
const HEAD_BYTES: usize = 16;
/// In the table and in a sorted run.
const INDEX_BYTES: usize = 20;
const DELETED: u32 = u32::MAX;

/// Keyed in secret, since clients choose the keys.
#[derive(Clone, Copy)]
pub struct KeyHash(pub u64);

impl KeyHash {
    pub fn of(key: &[u8]) -> Self {
        static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);
        Self(HASHER.hash_one(key))
    }
}

/// Where an entry starts. That never changes.
type Place = u32;
pub type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

/// It keeps half of its key's hash, so that the table can grow without reading any key.
#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    place: Place,
}

fn widened(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[derive(Default)]
pub struct WriteBuffer {
    /// An entry is four numbers: its key's length, its value's, the room that its value has, and the place of that. Its key follows.
    bytes: Vec<u8>,
    table: HashTable<Slot>,
    order: Mutex<Order>,
}

#[derive(Default)]
struct Order {
    /// Each is sorted, and is less than half as long as the one before.
    runs: Vec<Arc<[Place]>>,
    unsorted: Vec<Place>,
}

fn head(bytes: &[u8], place: Place) -> [u32; 4] {
    let numbers = bytes[place as usize * WORD..][..HEAD_BYTES].as_chunks().0;
    std::array::from_fn(|field| u32::from_ne_bytes(numbers[field]))
}

fn key(bytes: &[u8], place: Place) -> &[u8] {
    &bytes[place as usize * WORD + HEAD_BYTES..][..head(bytes, place)[0] as usize]
}

impl WriteBuffer {
    /// Memory is not used until it is written.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + INDEX_BYTES * self.table.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.table.clear();
        self.order = Mutex::default();
    }

    pub fn entry(&self, place: Place) -> Entry<'_> {
        let [_, length, _, value] = head(&self.bytes, place);
        let value = (length != DELETED).then(|| &self.bytes[value as usize * WORD..][..length as usize]);
        (key(&self.bytes, place), value)
    }

    fn find(&self, wanted: &[u8], KeyHash(hash): KeyHash) -> Option<Place> {
        let is_it = |slot: &Slot| slot.hash == hash as u32 && key(&self.bytes, slot.place) == wanted;
        self.table.find(widened(hash as u32), is_it).map(|slot| slot.place)
    }

    /// `Some(None)` if it has been deleted.
    pub fn get(&self, key: &[u8], hash: KeyHash) -> Option<Option<&[u8]>> {
        self.find(key, hash).map(|place| self.entry(place).1)
    }

    fn append(&mut self, parts: &[&[u8]]) -> Place {
        let place = (self.bytes.len() / WORD).try_into().expect("it is written out long before it has 32 GiB");
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.resize(self.bytes.len().next_multiple_of(WORD), 0);
        place
    }

    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        let hash = KeyHash::of(key);
        let place = self.find(key, hash).unwrap_or_else(|| {
            let slot = Slot { hash: hash.0 as u32, place: self.append(&[&[0; HEAD_BYTES], key]) };
            self.table.insert_unique(widened(slot.hash), slot, |slot| widened(slot.hash));
            self.order.get_mut().expect("nothing panics while it is held").unsorted.push(slot.place);
            slot.place
        });
        let ([_, _, mut room, mut at], new) = (head(&self.bytes, place), value.unwrap_or_default());
        if new.len() > room as usize {
            (room, at) = (new.len().next_multiple_of(WORD) as u32, self.append(&[new]));
        } else {
            self.bytes[at as usize * WORD..][..new.len()].copy_from_slice(new);
        }
        let head = [key.len() as u32, value.map_or(DELETED, |value| value.len() as u32), room, at];
        self.bytes[place as usize * WORD..][..HEAD_BYTES].copy_from_slice(head.map(u32::to_ne_bytes).as_flattened());
    }

    fn runs(&self, in_one: bool) -> Vec<Arc<[Place]>> {
        let Order { runs, unsorted } = &mut *self.order.lock().expect("nothing panics while it is held");
        let key = |place: Place| key(&self.bytes, place);
        // Most keys differ within these bytes, which compare as numbers.
        let start = |place| {
            let (mut start, length) = ([[0; 8]; 3], key(place).len().min(24));
            start.as_flattened_mut()[..length].copy_from_slice(&key(place)[..length]);
            (start.map(u64::from_be_bytes), place)
        };
        let mut starts = Vec::from_iter(unsorted.drain(..).map(start));
        starts.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
        let mut run = Vec::from_iter(starts.into_iter().map(|(_, place)| place));
        while let Some(earlier) = runs.pop_if(|earlier| in_one || earlier.len() <= 2 * run.len()) {
            run.extend_from_slice(&earlier);
            // This sort finds the two runs, and merges them.
            run.sort_by_key(|&place| key(place));
        }
        runs.extend((!run.is_empty()).then(|| run.into()));
        runs.clone()
    }

    pub fn sorted(&self) -> Arc<[Place]> {
        self.runs(true).pop().unwrap_or_default()
    }

    /// In order of key.
    pub fn entries_from(&self, from: &[u8]) -> impl Iterator<Item = Entry<'_>> + use<'_> {
        let key = |place: Place| key(&self.bytes, place);
        let start = |run: Arc<[Place]>| (run.partition_point(|&place| key(place) < from), run);
        let mut cursors = Vec::from_iter(self.runs(false).into_iter().map(start));
        std::iter::from_fn(move || {
            let unfinished = cursors.iter_mut().filter(|(next, run)| *next < run.len());
            let (next, run) = unfinished.min_by_key(|(next, run)| key(run[*next]))?;
            *next += 1;
            Some(self.entry(run[*next - 1]))
        })
    }
}
