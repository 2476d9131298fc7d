//! The changes of many blocks, each key with its latest value. They lie in one allocation, and are put in order only
//! when something needs that.
//!
//! Its time goes in cache misses. So it touches the memory of several entries before it uses any, and the misses overlap.
//! No library's table allows that.

use std::hint::black_box;
use std::sync::{Arc, LazyLock, Mutex};

/// A place counts in these, so that it fits in 32 bits.
const WORD: usize = 8;
const HEAD_BYTES: usize = 16;
/// In the table and in a sorted run.
const INDEX_BYTES: usize = 28;
const LEAST_SLOTS: usize = 64;
const TOUCHED_AT_ONCE: usize = 16;
const CACHE_LINE: usize = 64;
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

/// It keeps half of its key's hash, so that the table can grow without reading any key. That is 0 only if it is empty.
#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u32,
    place: Place,
}

fn half_of(KeyHash(hash): KeyHash) -> u32 {
    hash as u32 | 1 << 31
}

#[derive(Default)]
pub struct WriteBuffer {
    /// An entry is four numbers: its key's length, its value's, the room that its value has, and the place of that. Its key follows.
    bytes: Vec<u8>,
    /// Probed in order. Its length is a power of two, and it is at most half full.
    table: Vec<Slot>,
    count: usize,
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
        self.bytes.len() + INDEX_BYTES * self.count
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.table.fill(Slot::default());
        (self.count, self.order) = Default::default();
    }

    fn touch(&self, place: Place, lines: usize) -> u8 {
        self.bytes[place as usize * WORD..].iter().step_by(CACHE_LINE).take(lines).fold(0, |all, byte| all ^ byte)
    }

    pub fn entries<'a>(&'a self, places: &'a [Place]) -> impl Iterator<Item = Entry<'a>> {
        let touch = |group: &&[Place]| _ = black_box(group.iter().fold(0, |all, &place| all ^ self.touch(place, 5)));
        places.chunks(TOUCHED_AT_ONCE).inspect(touch).flatten().map(|&place| self.entry(place))
    }

    fn entry(&self, place: Place) -> Entry<'_> {
        let [_, length, _, value] = head(&self.bytes, place);
        let value = (length != DELETED).then(|| &self.bytes[value as usize * WORD..][..length as usize]);
        (key(&self.bytes, place), value)
    }

    /// The slots that may hold a key with this hash, and then the empty one that it would take.
    fn probe(&self, hash: u32) -> impl Iterator<Item = usize> {
        let slots = (0..self.table.len()).map(move |step| (hash as usize + step) & (self.table.len() - 1));
        slots.filter(move |&at| [0, hash].contains(&self.table[at].hash))
    }

    fn find(&self, wanted: &[u8], hash: u32) -> Option<usize> {
        self.probe(hash).find(|&at| self.table[at].hash == 0 || key(&self.bytes, self.table[at].place) == wanted)
    }

    /// `Some(None)` if it has been deleted.
    pub fn get(&self, key: &[u8], hash: KeyHash) -> Option<Option<&[u8]>> {
        let slot = self.table[self.find(key, half_of(hash))?];
        (slot.hash != 0).then(|| self.entry(slot.place).1)
    }

    fn make_room(&mut self, more: usize) {
        let slots = (2 * (self.count + more)).next_power_of_two().max(LEAST_SLOTS);
        if slots > self.table.len() {
            for slot in
                std::mem::replace(&mut self.table, vec![Slot::default(); slots]).into_iter().filter(|it| it.hash != 0)
            {
                let free = self.probe(slot.hash).find(|&at| self.table[at].hash == 0).expect("it is never full");
                self.table[free] = slot;
            }
        }
    }

    fn prefetch(&self, hashes: impl Iterator<Item = KeyHash> + Clone) {
        let first_slot = |hash| Some((hash, self.table.get(hash as usize & self.table.len().wrapping_sub(1))?));
        let slots = hashes.map(half_of).filter_map(first_slot);
        black_box(slots.clone().fold(0, |all, (_, slot)| all ^ slot.hash));
        black_box(
            slots.filter(|(hash, slot)| *hash == slot.hash).fold(0, |all, (_, slot)| all ^ self.touch(slot.place, 3)),
        );
    }

    pub fn extend<'a>(&mut self, changes: impl Iterator<Item = Entry<'a>>) {
        let (mut changes, mut group) = (changes.map(|entry| (KeyHash::of(entry.0), entry)).peekable(), Vec::new());
        while changes.peek().is_some() {
            group.extend(changes.by_ref().take(TOUCHED_AT_ONCE));
            self.make_room(group.len());
            self.prefetch(group.iter().map(|(hash, _)| *hash));
            group.drain(..).for_each(|(hash, entry)| self.set(half_of(hash), entry));
        }
    }

    fn append(&mut self, parts: &[&[u8]]) -> Place {
        let place = (self.bytes.len() / WORD).try_into().expect("it is written out long before it has 32 GiB");
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.resize(self.bytes.len().next_multiple_of(WORD), 0);
        place
    }

    fn set(&mut self, hash: u32, (key, value): Entry<'_>) {
        let slot = self.find(key, hash).expect("it is never full");
        if self.table[slot].hash == 0 {
            self.table[slot] = Slot { hash, place: self.append(&[&[0; HEAD_BYTES], key]) };
            self.count += 1;
            self.order.get_mut().expect("nothing panics while it is held").unsorted.push(self.table[slot].place);
        }
        let place = self.table[slot].place;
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
