//! Streams one replica's certified snapshot.

use tokio::time::sleep;

use super::archive::RETRY_PAUSE;
use super::inquirer::Miss;
use super::{Archive, Error};
use crate::crypto::verify_singly;
use crate::message::{Chunk, Entry, Lack, Offer, Query};
use crate::net::DialError;
use crate::types::{Height, ReplicaId};

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("it has no certified snapshot to offer")]
    NoneOffered,
    #[error("it has stopped keeping the snapshot")]
    Withdrawn,
    #[error("what it sent is malformed, or is not signed by enough voters")]
    Unsound,
    #[error(transparent)]
    Link(DialError),
    #[error(transparent)]
    Refused(Error),
}

impl From<Miss> for SnapshotError {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::Lack(Lack::Denied) => Self::Refused(Error::Forbidden),
            Miss::Lack(Lack::Later) => Self::NoneOffered,
            Miss::Lack(_) => Self::Withdrawn,
            Miss::Link(error) => Self::Link(error),
            Miss::False => Self::Unsound,
        }
    }
}

impl Archive {
    /// It waits, up to the timeout, for one at this height or later. The replica then keeps it for this connection.
    pub(crate) async fn offer(&self, source: ReplicaId, at_least: Height) -> Result<Offer, SnapshotError> {
        let offer: Offer = self.ask_until_ready(source, Query::Snapshot { at_least }).await?;
        let (cluster, epoch) = (self.cluster(), offer.certificate.epoch);
        let wanted = offer.header.height >= at_least
            && !cluster.lineage().is_over(epoch)
            && cluster.lineage().may_certify(epoch, &offer.header);
        let sound = verify_singly(&cluster.lineage().as_of(epoch), offer).ok().filter(|_| wanted);
        Ok(sound.ok_or(SnapshotError::Unsound)?.into_inner())
    }

    /// Nothing in them is checked.
    pub(crate) async fn entries(
        &self,
        source: ReplicaId,
        height: Height,
        from: Vec<u8>,
    ) -> Result<Vec<Entry>, SnapshotError> {
        Ok(self.ask_until_ready::<Chunk>(source, Query::Chunk { height, from }).await?.entries)
    }

    async fn ask_until_ready<T: borsh::BorshDeserialize>(&self, source: ReplicaId, query: Query) -> Result<T, Miss> {
        let ask = async {
            loop {
                match self.inquirer.ask(source, query.clone()).await {
                    Err(Miss::Lack(Lack::Later)) => sleep(RETRY_PAUSE).await,
                    answer => return Ok(answer),
                }
            }
        };
        self.in_time(ask).await.unwrap_or(Err(Miss::Lack(Lack::Later)))
    }
}
