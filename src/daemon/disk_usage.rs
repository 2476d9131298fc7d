//! Measures the stores and looks for the latest backup, in a thread of its own, so that no scrape waits for a disk.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

use crate::store::store_bytes;

const PERIOD: Duration = Duration::from_secs(5);
/// A chain of large batches has very many files, so it rests this many times as long as it worked.
const REST: u32 = 200;

#[derive(Clone, Copy)]
pub struct DiskUsage {
    pub store_bytes: [(&'static str, u64); 2],
    pub last_backup: Option<SystemTime>,
}

/// An unfinished one is hidden, and one that a shell made for a command that failed is empty.
fn newest_file(folder: &Path) -> Option<SystemTime> {
    let shown = folder.read_dir().ok()?.flatten().filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
    let whole = shown.filter_map(|file| file.metadata().ok()).filter(|file| file.is_file() && file.len() > 0);
    whole.filter_map(|file| file.modified().ok()).max()
}

impl DiskUsage {
    /// `None` until the first measurement.
    pub fn watch(data: PathBuf, backups: Option<PathBuf>) -> watch::Receiver<Option<Self>> {
        let (latest, receiver) = watch::channel(None);
        let measure =
            move || Self { store_bytes: store_bytes(&data), last_backup: backups.as_deref().and_then(newest_file) };
        let thread = move || {
            let mut began = Instant::now();
            while latest.send(Some(measure())).is_ok() {
                std::thread::sleep(PERIOD.max(REST * began.elapsed()));
                began = Instant::now();
            }
        };
        super::named("disk-usage").spawn(thread).expect("a thread can be started");
        receiver
    }
}
