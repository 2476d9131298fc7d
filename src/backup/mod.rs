//! The state at one block, and the chain that leads to it, in a file. `docs/contributor/formats.md` specifies it.

mod read;
mod salvage;
mod salvage_proof;
mod save;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_replica::execution::Tip;
use quorate_types::Height;
use quorate_types::crypto::Digest;
use quorate_types::crypto::lthash::{EntryHash, StateSum};
use quorate_types::crypto::merkle::Frontier;
use quorate_types::message::{Download, EpochChangeProof, Offer, StateEntry};
use quorate_types::proof::Block;
pub use read::{Backup, BackupError, Sink};
pub use salvage::Salvage;
pub use salvage_proof::{Corroboration, Testimony};
pub use save::{SaveError, Saving, Scope};

use crate::audit::file;

const MAGIC: &[u8; 16] = b"quorate backup\n\0";
/// Format 1 is the preamble and the entries alone.
const FORMAT: u32 = 2;

/// The first frame.
#[derive(BorshSerialize, BorshDeserialize)]
struct Preamble {
    cluster: Digest,
    /// From the genesis to the keys that signed the offer.
    changes: Vec<EpochChangeProof>,
    offer: Offer,
}

/// The second frame. Lists of entries follow it, and then the chain.
#[derive(Default, BorshSerialize, BorshDeserialize)]
struct Contents {
    /// The last block of the backup whose chain this one continues.
    extends: Option<Height>,
    /// If it was read from one replica's folder.
    testimony: Option<Testimony>,
}

/// The chain is a list of segments, with gaps between them where blocks could not be had.
#[derive(BorshSerialize, BorshDeserialize)]
enum ChainFrame {
    /// A segment starts, with the edge of its first block's history.
    Segment(Frontier),
    Block(Block),
    /// It ends, with its last block's path in the history of the backup's header.
    Path(Vec<Digest>),
    End,
}

fn first_bytes(preamble: &Preamble, contents: Option<&Contents>) -> Vec<u8> {
    let format = if contents.is_some() { FORMAT } else { 1 };
    let mut bytes = [&MAGIC[..], &format.to_le_bytes()].concat();
    file::append(&mut bytes, preamble);
    contents.iter().for_each(|contents| file::append(&mut bytes, contents));
    bytes
}

fn frames(frames: impl IntoIterator<Item = impl BorshSerialize>) -> Vec<u8> {
    let mut bytes = Vec::new();
    frames.into_iter().for_each(|frame| file::append(&mut bytes, &frame));
    bytes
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

    fn take(&mut self, entries: &[StateEntry]) -> Option<()> {
        self.download.take(entries, 1)?;
        entries.iter().for_each(|(key, value)| self.sum.add(EntryHash::of(key, value)));
        Some(())
    }

    /// `None` unless the entries so far are exactly the certified state.
    fn tip(&self) -> Option<Tip> {
        let Offer { certificate, header, history } = &*self.download.offer;
        let tip = Tip { header: *header, history: history.clone(), sum: self.sum.clone() };
        (tip.checkpoint() == certificate.body).then_some(tip)
    }
}
