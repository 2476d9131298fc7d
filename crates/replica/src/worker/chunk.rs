//! Reads one chunk of a snapshot. A snapshot never changes, so that can run beside the worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use quorate_types::crypto::PublicKey;
use quorate_types::limits::MAX_CHUNK_BYTES;
use quorate_types::message::{Chunk, ENTRY_FRAMING, QueryError};
use quorate_types::{ReplicaId, codec};

use super::block_server::part_of;
use super::{Disk, Done, Snapshot};
use crate::execution::StoreError;
use crate::{ConnectionId, PeerMessage};

pub(super) enum Recipient {
    Peer(ReplicaId),
    Backup { connection: ConnectionId, asker: PublicKey, tag: u64, skip: u32 },
}

/// What a chunk is read from, and how its reader tells the worker what it has found.
pub(super) struct Source<Pin> {
    pub snapshot: Arc<Snapshot<Pin>>,
    pub reached_end: Arc<AtomicBool>,
    pub met_damage: Arc<AtomicBool>,
}

pub struct ChunkJob<D: Disk> {
    pub(super) recipient: Recipient,
    /// `None` if the recipient has no lease on that snapshot.
    pub(super) source: Option<Source<D::Pin>>,
    pub(super) from: Vec<u8>,
    /// It reads at least this much, unless the snapshot ends first.
    pub(super) bytes: usize,
}

impl<D: Disk> ChunkJob<D> {
    pub fn run(self) -> Result<Done, StoreError> {
        let chunk = self.source.map(|source| read::<D>(&source, self.from, self.bytes)).transpose()?.flatten();
        Ok(match self.recipient {
            Recipient::Peer(peer) => {
                Done::Served { peer, answer: Some(chunk.map_or(PeerMessage::NoSnapshot, PeerMessage::Chunk)) }
            }
            Recipient::Backup { connection, asker, tag, skip } => {
                let part = chunk.map(|chunk| part_of(&codec::encode(&chunk), skip)).ok_or(QueryError::NotFound);
                Done::Answered { connection, asker, tag, part }
            }
        })
    }
}

/// `None` if it meets damage.
fn read<D: Disk>(source: &Source<D::Pin>, from: Vec<u8>, wanted: usize) -> Result<Option<Chunk>, StoreError> {
    let (mut entries, mut bytes, wanted) = (Vec::new(), 0, wanted.min(MAX_CHUNK_BYTES));
    let scanned = D::scan_pinned(&source.snapshot.pin, &from, &mut |key, value| {
        entries.push((key.to_vec(), value.to_vec()));
        bytes += key.len() + value.len() + ENTRY_FRAMING;
        bytes < wanted
    });
    if let Err(StoreError::Damaged(_)) = scanned {
        source.met_damage.store(true, Relaxed);
        return Ok(None);
    }
    source.reached_end.store(bytes < wanted, Relaxed);
    scanned.map(|()| Some(Chunk { height: source.snapshot.tip.header.height, from, entries }))
}
