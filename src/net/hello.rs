//! The first bytes on each stream, in each direction: the wire versions spoken, the cluster, and its first mode.
//!
//! In TLS 1.3 the dialler finishes before its key is judged, so a link is up only once this is answered.

use quinn::{Connection, RecvStream, SendStream};

use crate::crypto::ClusterTag;
use crate::types::codec;

const WIRE_VERSION: u16 = 1;
const HELLO_BYTES: usize = 2 + 2 + 32 + 1;

/// Why the other side closed a connection. It travels as a number, so no stranger's text reaches a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rebuff {
    #[error("it speaks no wire version that this program does")]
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

impl Rebuff {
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
        all.into_iter().find(|&rebuff| rebuff as u64 == code)
    }

    pub fn close(self, connection: &Connection, detail: &str) {
        connection.close((self as u32).into(), detail.as_bytes());
    }
}

pub async fn send(stream: &mut SendStream, cluster: ClusterTag) -> Option<()> {
    stream.write_all(&codec::encode(&(WIRE_VERSION, WIRE_VERSION, cluster))).await.ok()
}

/// `None` if the connection ended first.
pub async fn receive(stream: &mut RecvStream, cluster: ClusterTag) -> Option<Result<(), Rebuff>> {
    let mut bytes = [0; HELLO_BYTES];
    stream.read_exact(&mut bytes).await.ok()?;
    let (versions, tag) = bytes.split_at(4);
    let ((oldest, newest), theirs): ((u16, u16), _) =
        (codec::decode(versions).ok()?, codec::decode::<ClusterTag>(tag).ok());
    Some(if !(oldest..=newest).contains(&WIRE_VERSION) {
        Err(Rebuff::OtherVersion)
    } else if theirs.is_none_or(|theirs| theirs.mode != cluster.mode) {
        Err(Rebuff::OtherMode)
    } else if theirs != Some(cluster) {
        Err(Rebuff::OtherCluster)
    } else {
        Ok(())
    })
}
