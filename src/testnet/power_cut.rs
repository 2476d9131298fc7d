//! Damages a replica's files: what was not synced, as a power cut does, or any bit, as age does.
//!
//! A power cut reaches only what was appended. Names, and bytes that were overwritten, stay as they last were.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use quorate_types::codec;
use rand::Rng;
use rand::seq::IndexedRandom;
use walkdir::WalkDir;

const PAGE: u64 = 4096;
const MARK_BYTES: usize = 16;

/// How much of each file is synced. `preload.c` writes a birth time and a length at the place of each inode.
pub struct Syncs(File);

fn files(folder: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let found = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    found.filter_map(|entry| entry.metadata().ok().map(|metadata| (entry.into_path(), metadata)))
}

/// An inode is used again, so its birth time says which file a mark is for.
fn place_and_birth(file: &Metadata) -> (u64, u64) {
    let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    (u64::from(file.ino() as u32) * MARK_BYTES as u64, born.as_nanos() as u64)
}

impl Syncs {
    pub fn create(path: &Path) -> io::Result<Self> {
        File::options().read(true).write(true).create_new(true).open(path).map(Self)
    }

    /// For files that the runner has written itself.
    pub fn cover(&self, folder: &Path) -> io::Result<()> {
        files(folder).try_for_each(|(_, file)| {
            let (place, born) = place_and_birth(&file);
            self.0.write_all_at(&codec::encode(&(born, file.len())), place)
        })
    }

    fn synced_bytes(&self, file: &Metadata) -> io::Result<u64> {
        let ((place, born), mut mark) = (place_and_birth(file), [0; MARK_BYTES]);
        self.0.read_at(&mut mark, place)?;
        let (of, bytes): (u64, u64) = codec::decode(&mark).map_err(io::Error::other)?;
        Ok(if of == born { bytes } else { 0 })
    }

    /// Each file's unsynced end is dropped, is cut short, or has some pages left as zeros. Returns how many bytes were
    /// at stake. No process may be writing.
    pub fn cut_power(&self, folder: &Path, rng: &mut impl Rng) -> io::Result<u64> {
        let mut at_stake = 0;
        for (path, metadata) in files(folder) {
            let (synced, end) = (self.synced_bytes(&metadata)?, metadata.len());
            if synced >= end {
                continue;
            }
            at_stake += end - synced;
            let file = File::options().write(true).open(path)?;
            match rng.random_range(0..3) {
                0 => file.set_len(synced)?,
                1 => file.set_len(rng.random_range(synced..end))?,
                _ => {
                    for page in (synced / PAGE..end.div_ceil(PAGE)).filter(|_| rng.random()) {
                        let (from, to) = (synced.max(page * PAGE), end.min((page + 1) * PAGE));
                        file.write_all_at(&[0; PAGE as usize][..(to - from) as usize], from)?;
                    }
                }
            }
        }
        self.cover(folder).map(|()| at_stake)
    }
}

/// Every byte under the folder is as likely as any other. Returns how many it flipped, which is none if there is none.
pub fn flip_bits(folder: &Path, bits: u32, rng: &mut impl Rng) -> io::Result<u32> {
    let files = Vec::from_iter(files(folder));
    for flipped in 0..bits {
        let Ok((path, metadata)) = files.choose_weighted(rng, |(_, file)| file.len()) else { return Ok(flipped) };
        let (file, place) = (File::options().read(true).write(true).open(path)?, rng.random_range(0..metadata.len()));
        let mut byte = [0];
        file.read_exact_at(&mut byte, place)?;
        file.write_all_at(&[byte[0] ^ 1 << rng.random_range(0..8)], place)?;
    }
    Ok(bits)
}
