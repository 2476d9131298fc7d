//! The column families of the state store, and what becomes of one that holds a damaged file.
//!
//! RocksDB can neither compact such a file nor delete it, and takes no more writes once it has tried. So that family
//! is frozen at the next start: it is read, and never compacted. A table's new entries then go to a family of their
//! own, and a frozen state is dropped once it has been repaired.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_replica::execution::StoreError;
use quorate_types::limits::{KIB, MIB};
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, BoundColumnFamily, Cache, ColumnFamilyDescriptor, DBCompressionType,
    DBPinnableSlice, DBWithThreadMode, DataBlockIndexType, ErrorKind, IngestExternalFileOptions, MultiThreaded,
    Options, ReadOptions, SstFileWriter,
};
use rustix::fs::{Advice, fadvise};

use super::folder::raise_format;
use super::{failure, store_error, unreadable};

pub type Db = DBWithThreadMode<MultiThreaded>;
pub type Family<'a> = Arc<BoundColumnFamily<'a>>;

pub const BLOCKS: &str = "blocks";
pub const IDS: &str = "ids";
pub const STATES: [&str; 2] = ["state-0", "state-1"];
/// An empty file with this name and a family's marks that family as frozen.
const FROZEN: &str = "FROZEN-";
const INCOMING: &str = "INCOMING";

pub struct Families {
    pub db: Db,
    folder: PathBuf,
    cache: Cache,
    /// No file is touched. Changes to the state stay in memory.
    pub read_only: bool,
}

impl Families {
    pub fn open(folder: &Path, options: &Options, cache: Cache, read_only: bool) -> Result<Self, rocksdb::Error> {
        let frozen = |name: &str| is_frozen(folder, name);
        let names = [BLOCKS, IDS].into_iter().flat_map(|table| generations(folder, table));
        let descriptor = |name: String| {
            let mut options = options_of(&name, &cache);
            options.set_disable_auto_compactions(frozen(&name));
            ColumnFamilyDescriptor::new(name, options)
        };
        let families = names.chain(["default", STATES[0], STATES[1]].map(String::from)).map(descriptor);
        let db = match read_only {
            true => {
                let existing = Db::list_cf(options, folder)?;
                Db::open_cf_descriptors_read_only(
                    options,
                    folder,
                    families.filter(|it| existing.iter().any(|name| name == it.name())),
                    false,
                )?
            }
            false => Db::open_cf_descriptors(options, folder, families)?,
        };
        Ok(Self { db, folder: folder.into(), cache, read_only })
    }

    pub fn get(&self, name: &str) -> Family<'_> {
        self.db.cf_handle(name).expect("every family is opened")
    }

    pub fn table(&self, name: &str) -> Table<'_> {
        let layers = generations(&self.folder, name).iter().rev().filter_map(|name| self.db.cf_handle(name)).collect();
        Table { db: &self.db, layers, reading: uncached() }
    }

    /// Its files go once nothing reads them, damaged or not.
    pub fn empty(&self, name: &str) -> Result<(), StoreError> {
        self.db
            .drop_cf(name)
            .and_then(|()| self.db.create_cf(name, &options_of(name, &self.cache)))
            .map_err(|it| self.unwritable(it))?;
        remove(&mark(&self.folder, name))
    }

    pub fn sync(&self) -> Result<(), StoreError> {
        self.db.flush_wal(true).map_err(|error| self.unwritable(error))
    }

    /// Adds what `fill` writes, in order of key, as one table: all or none, and durably. One may run at a time.
    pub fn ingest(
        &self,
        family: &str,
        fill: impl FnOnce(&mut SstFileWriter<'_>) -> Result<(), rocksdb::Error>,
    ) -> Result<(), StoreError> {
        let (options, path) = (options_of(family, &self.cache), self.folder.join(INCOMING));
        // A crash can leave that name on a file that RocksDB has taken.
        remove(&path)?;
        let mut table = SstFileWriter::create(&options);
        table.open(&path).and_then(|()| fill(&mut table)).and_then(|()| table.finish()).map_err(store_error)?;
        read_ahead(&path).map_err(|error| failure(&path, error))?;
        let mut moving = IngestExternalFileOptions::default();
        moving.set_move_files(true);
        self.db.ingest_external_file_cf_opts(&self.get(family), &moving, vec![path]).map_err(|it| self.unwritable(it))
    }

    /// A write fails for damage once a compaction has met some. The store must then be opened again.
    pub fn unwritable(&self, error: rocksdb::Error) -> StoreError {
        let (damaged, cause) = (error.kind() == ErrorKind::Corruption, error.into_string());
        let files =
            self.db.live_files().unwrap_or_default().into_iter().filter(|file| damaged && cause.contains(&file.name));
        let families = BTreeSet::from_iter(files.map(|file| file.column_family_name));
        let freeze = |name: &String| {
            let gets_successor = [BLOCKS, IDS].iter().any(|table| name.starts_with(table));
            self.folder.parent().filter(|_| gets_successor).map_or(Ok(()), raise_format)?;
            File::create(mark(&self.folder, name)).and_then(|_| File::open(&self.folder)?.sync_all())
        };
        match families.iter().try_for_each(freeze) {
            // The file may have gone since, with a state that was repaired. Opening the store again is then enough.
            Ok(()) if damaged => StoreError::Damaged(cause),
            _ => StoreError::Failed(cause),
        }
    }
}

/// For what is seldom read twice. A copy in the cache would also hide damage from the scrub.
pub fn uncached() -> ReadOptions {
    let mut reading = ReadOptions::default();
    reading.fill_cache(false);
    reading
}

/// The writer of a table drops it from the page cache, though what is newest is the most likely to be read.
fn read_ahead(table: &Path) -> io::Result<()> {
    // The kernel may take no more at once.
    const STEP: usize = 128 * KIB;
    let file = File::open(table)?;
    let mut offsets = (0..file.metadata()?.len()).step_by(STEP);
    Ok(offsets.try_for_each(|offset| fadvise(&file, offset, NonZeroU64::new(STEP as u64), Advice::WillNeed))?)
}

fn remove(file: &Path) -> Result<(), StoreError> {
    match fs::remove_file(file) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failure(file, error)),
        _ => Ok(()),
    }
}

fn mark(folder: &Path, family: &str) -> PathBuf {
    folder.join(format!("{FROZEN}{family}"))
}

fn is_frozen(folder: &Path, family: &str) -> bool {
    mark(folder, family).exists()
}

/// The oldest first. All but the last are frozen.
fn generations(folder: &Path, table: &str) -> Vec<String> {
    let mut names = vec![table.to_owned()];
    while names.last().is_some_and(|last| is_frozen(folder, last)) {
        names.push(format!("{table}.{}", names.len()));
    }
    names
}

/// A column family, over any frozen ones that it has taken over from.
pub struct Table<'a> {
    db: &'a Db,
    /// The newest first.
    layers: Vec<Family<'a>>,
    reading: ReadOptions,
}

impl<'a> Table<'a> {
    pub fn writable(&self) -> &Family<'a> {
        &self.layers[0]
    }

    pub fn layers(&self) -> &[Family<'a>] {
        &self.layers
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<DBPinnableSlice<'a>>, StoreError> {
        let found =
            self.layers.iter().find_map(|layer| self.db.get_pinned_cf_opt(layer, key, &self.reading).transpose());
        found.transpose().map_err(unreadable)
    }
}

fn options_of(family: &str, cache: &Cache) -> Options {
    let mut options = family_options(cache);
    if family == "default" {
        options.set_write_buffer_size(4 * MIB);
    } else if family.starts_with(BLOCKS) {
        options.set_bottommost_compression_type(DBCompressionType::Lz4);
        // Compaction never rewrites these.
        options.set_enable_blob_files(true);
        options.set_min_blob_size(KIB as u64);
    } else if STATES.contains(&family) {
        // Each flush spans all the keys, so each compaction rewrites the whole of the next level.
        options.set_level_zero_file_num_compaction_trigger(12);
        // Or a few large flushes would be compacted for their size alone.
        options.set_max_bytes_for_level_base(1024 * MIB as u64);
    }
    options
}

pub(super) fn family_options(cache: &Cache) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_bloom_filter(10.0, false);
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
    table.set_cache_index_and_filter_blocks(true);
    // A whole index is about 1 MiB. Once the cache cannot keep them all, reading one key would read one of those.
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_pin_top_level_index_and_filter(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);
    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(32 * MIB);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    options.set_compression_type(DBCompressionType::None);
    options
}
