//! What bare RocksDB manages when each replica has one: it reads the old values of a sorted batch, and writes it unsynced.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rocksdb::{BlockBasedOptions, Cache, DB, DBCompressionType, Options, WriteBatch};
use tempfile::TempDir;

use crate::DURATION;
use crate::lab::scratch;

const FLAG: &str = "--be-a-floor";
const PROCESSES: usize = 4;
const BATCH: u64 = 2048;
const VALUE_BYTES: usize = 128;

pub struct StorageFloor(Vec<(Child, TempDir)>);

impl StorageFloor {
    pub fn with_keys(keys: u64) -> Self {
        let start = |_| {
            let (mut command, folder) = (Command::new(std::env::current_exe().unwrap()), scratch());
            command.arg(FLAG).arg(folder.path()).arg(keys.to_string());
            (command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(), folder)
        };
        let mut floor = Self((0..PROCESSES).map(start).collect());
        floor.mean_answer();
        floor
    }

    /// Writes a second in each process, while all of them run.
    pub fn measure(&mut self) -> f64 {
        self.0.iter_mut().for_each(|(child, _)| writeln!(child.stdin.as_mut().unwrap()).unwrap());
        self.mean_answer()
    }

    fn mean_answer(&mut self) -> f64 {
        let answer = |(child, _): &mut (Child, _)| {
            BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap().parse::<f64>().unwrap()
        };
        self.0.iter_mut().map(answer).sum::<f64>() / PROCESSES as f64
    }
}

impl Drop for StorageFloor {
    fn drop(&mut self) {
        // `wait` closes its input first.
        self.0.iter_mut().for_each(|(child, _)| drop(child.wait()));
    }
}

/// One of the processes: it fills its store, and then measures once for each line of its input.
pub fn serve_if_asked() -> bool {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [FLAG, folder, keys] = Vec::from_iter(arguments.iter().map(String::as_str))[..] else { return false };
    let (db, keys, mut rng) = (open(folder), keys.parse::<u64>().unwrap(), ChaCha8Rng::seed_from_u64(0));
    let rewrite = |numbers: Vec<u64>, rng: &mut ChaCha8Rng| {
        let (mut batch, mut value) = (WriteBatch::default(), [0; VALUE_BYTES]);
        for key in numbers.into_iter().map(|number| u128::from(number).to_be_bytes()) {
            std::hint::black_box(db.get_pinned(key).unwrap());
            rng.fill_bytes(&mut value);
            batch.put(key, value);
        }
        db.write(batch).unwrap();
    };
    (0..keys).step_by(BATCH as usize).for_each(|first| rewrite((first..keys.min(first + BATCH)).collect(), &mut rng));
    println!("0");
    for _ in std::io::stdin().lines() {
        let (started, mut written) = (Instant::now(), 0);
        while started.elapsed() < DURATION {
            let mut numbers = Vec::from_iter((0..BATCH).map(|_| rng.random_range(0..keys)));
            numbers.sort_unstable();
            rewrite(numbers, &mut rng);
            written += BATCH;
        }
        println!("{}", written as f64 / started.elapsed().as_secs_f64());
    }
    true
}

fn open(folder: &str) -> DB {
    let (mut table, mut options) = (BlockBasedOptions::default(), Options::default());
    table.set_block_cache(&Cache::new_lru_cache(128 << 20));
    table.set_bloom_filter(10.0, false);
    options.set_block_based_table_factory(&table);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    options.set_compression_type(DBCompressionType::None);
    options.create_if_missing(true);
    DB::open(&options, folder).unwrap()
}
