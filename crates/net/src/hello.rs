//! The first bytes on each stream, in each direction: the wire versions spoken, the cluster, and its first mode.
//!
//! In TLS 1.3 the dialler finishes before its key is judged, so a link is up only once this is answered.

use std::ops::RangeInclusive;

use borsh::BorshSerialize;
use quinn::{Connection, RecvStream, SendStream};
use quorate_types::codec;
use quorate_types::membership::ClusterTag;

/// A link speaks the newest that both sides do.
const WIRE_VERSIONS: RangeInclusive<u16> = 1..=2;
/// In every wire version.
const HELLO_BYTES: usize = 2 + 2 + 32 + 1;

/// Why the other side closed a connection. It travels as a number, so no stranger's text reaches a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CloseReason {
    #[error("it speaks no wire version that this program does; upgrade the older of the two")]
    OtherVersion = 1,
    #[error("it belongs to another cluster: the cluster ids differ")]
    OtherCluster = 2,
    #[error("it does not admit this key")]
    UnknownKey = 3,
    #[error("it has too many connections")]
    Full = 4,
    #[error("it was sent a frame over the limit")]
    FrameTooLarge = 5,
    #[error("it runs another mode than the cluster file gives")]
    OtherMode = 6,
    #[error("it has cut this key off for a while, for a false signature")]
    CutOff = 7,
}

impl CloseReason {
    pub fn from_code(code: u64) -> Option<Self> {
        let all = [
            Self::OtherVersion,
            Self::OtherCluster,
            Self::UnknownKey,
            Self::Full,
            Self::FrameTooLarge,
            Self::OtherMode,
            Self::CutOff,
        ];
        all.into_iter().find(|&close_reason| close_reason as u64 == code)
    }

    pub fn close(self, connection: &Connection, detail: &str) {
        connection.close((self as u32).into(), detail.as_bytes());
    }
}

#[derive(Clone, Copy, BorshSerialize)]
pub struct Hello {
    pub oldest: u16,
    pub newest: u16,
    pub cluster: ClusterTag,
}

impl Hello {
    pub fn new(cluster: ClusterTag) -> Self {
        Self { oldest: *WIRE_VERSIONS.start(), newest: *WIRE_VERSIONS.end(), cluster }
    }

    pub(super) async fn send(self, stream: &mut SendStream) -> Option<()> {
        stream.write_all(&codec::encode(&self)).await.ok()
    }

    /// Reads the other side's, and returns the wire version of the link. `None` if the connection ended first.
    pub(super) async fn receive(self, stream: &mut RecvStream) -> Option<Result<u16, CloseReason>> {
        let mut bytes = [0; HELLO_BYTES];
        stream.read_exact(&mut bytes).await.ok()?;
        let (versions, tag) = bytes.split_at(4);
        let ((oldest, newest), theirs): ((u16, u16), _) =
            (codec::decode(versions).ok()?, codec::decode::<ClusterTag>(tag).ok());
        let agreed = newest.min(self.newest);
        Some(if agreed < oldest.max(self.oldest) {
            Err(CloseReason::OtherVersion)
        } else if theirs.is_none_or(|theirs| theirs.mode != self.cluster.mode) {
            Err(CloseReason::OtherMode)
        } else if theirs != Some(self.cluster) {
            Err(CloseReason::OtherCluster)
        } else {
            Ok(agreed)
        })
    }
}
