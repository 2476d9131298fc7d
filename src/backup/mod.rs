//! A certified snapshot in a file: saving one from a running replica, checking it, and making a data folder of it.

mod read;
mod save;

use borsh::{BorshDeserialize, BorshSerialize};
pub use read::{Backup, BackupError};
pub use save::{SaveError, Saving};

use crate::crypto::Digest;
use crate::crypto::lattice::{Imprint, StateSum};
use crate::execution::Tip;
use crate::message::{Download, Entry, Offer, Step};

const MAGIC: &[u8; 16] = b"quorate backup\n\0";
const FORMAT: u32 = 1;

/// The first frame. Each later one is a list of entries.
#[derive(BorshSerialize, BorshDeserialize)]
struct Preamble {
    cluster: Digest,
    /// From the genesis to the keys that signed the offer.
    changes: Vec<Step>,
    offer: Offer,
}

/// Adds up entries, to compare them with their certificate.
struct Tally {
    download: Download,
    sum: StateSum,
}

impl Tally {
    fn new(offer: Offer) -> Self {
        Self { download: Download::new(Box::new(offer)), sum: StateSum::default() }
    }

    fn take(&mut self, entries: &[Entry]) -> Option<()> {
        self.download.take(entries, 1)?;
        entries.iter().for_each(|(key, value)| self.sum.add(Imprint::of(key, value)));
        Some(())
    }

    /// `None` unless the entries so far are exactly the certified state.
    fn tip(&self) -> Option<Tip> {
        let Offer { certificate, header, history } = &*self.download.offer;
        let tip = Tip { header: *header, history: history.clone(), sum: self.sum.clone() };
        (tip.checkpoint() == certificate.body).then_some(tip)
    }
}
