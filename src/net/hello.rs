//! The first bytes on each stream, in each direction: the wire versions spoken, and the cluster.
//!
//! In TLS 1.3 the dialler finishes before its key is judged, so a link is up only once this is answered.

use quinn::{Connection, RecvStream, SendStream};

use crate::crypto::Digest;
use crate::types::codec;

const WIRE_VERSION: u16 = 1;
const HELLO_BYTES: usize = 2 + 2 + 32;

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
}

impl Rebuff {
    pub fn from_code(code: u64) -> Option<Self> {
        let all = [Self::OtherVersion, Self::OtherCluster, Self::UnknownKey, Self::Full, Self::FrameTooLarge];
        all.into_iter().find(|&rebuff| rebuff as u64 == code)
    }

    pub fn close(self, connection: &Connection, detail: &str) {
        connection.close((self as u32).into(), detail.as_bytes());
    }
}

pub async fn send(stream: &mut SendStream, cluster: Digest) -> Option<()> {
    stream.write_all(&codec::encode(&(WIRE_VERSION, WIRE_VERSION, cluster))).await.ok()
}

/// `None` if the connection ended first.
pub async fn receive(stream: &mut RecvStream, cluster: Digest) -> Option<Result<(), Rebuff>> {
    let mut bytes = [0; HELLO_BYTES];
    stream.read_exact(&mut bytes).await.ok()?;
    let (oldest, newest, theirs): (u16, u16, Digest) = codec::decode(&bytes).ok()?;
    Some(if !(oldest..=newest).contains(&WIRE_VERSION) {
        Err(Rebuff::OtherVersion)
    } else if theirs != cluster {
        Err(Rebuff::OtherCluster)
    } else {
        Ok(())
    })
}
