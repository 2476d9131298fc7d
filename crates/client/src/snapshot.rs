//! Streams one replica's certified snapshot, and the blocks that lead to it.

use std::collections::BTreeMap;

use quorate_net::DialError;
use quorate_types::crypto::{Certificate, verify_singly};
use quorate_types::message::{Chunk, Header, Offer, Query, QueryError, StateEntry};
use quorate_types::proof::Run;
use quorate_types::{Height, ReplicaId};
use tokio::time::{Instant, sleep};

use crate::archive::RETRY_PAUSE;
use crate::query_client::Miss;
use crate::{Archive, Error};

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("it has no certified snapshot to offer")]
    NoneOffered,
    #[error("it has stopped keeping the snapshot")]
    Withdrawn,
    #[error("what it sent is malformed, or is not signed by enough voters")]
    Unsound,
    #[error("no member has served block {0} in time")]
    NoBlock(Height),
    #[error(transparent)]
    Link(DialError),
    #[error(transparent)]
    Refused(Error),
}

impl From<Miss> for SnapshotError {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::QueryError(QueryError::Denied) => Self::Refused(Error::Forbidden),
            Miss::QueryError(QueryError::Later) => Self::NoneOffered,
            Miss::QueryError(_) => Self::Withdrawn,
            Miss::Link(error) => Self::Link(error),
            Miss::False => Self::Unsound,
        }
    }
}

impl Archive {
    /// It waits, up to the timeout, for one at this height or later. The replica then keeps it for this connection.
    #[doc(hidden)]
    pub async fn offer(&self, source: ReplicaId, at_least: Height) -> Result<Offer, SnapshotError> {
        let offer: Offer = self.ask_until_ready(source, Query::Snapshot { at_least }).await?;
        let (cluster, epoch) = (self.cluster(), offer.certificate.epoch);
        let wanted = offer.header.height >= at_least
            && !cluster.epoch_chain().is_over(epoch)
            && cluster.epoch_chain().may_certify(epoch, &offer.header);
        let sound = verify_singly(&cluster.epoch_chain().as_of(epoch), offer).ok().filter(|_| wanted);
        Ok(sound.ok_or(SnapshotError::Unsound)?.into_inner())
    }

    /// Nothing in them is checked.
    #[doc(hidden)]
    pub async fn entries(
        &self,
        source: ReplicaId,
        height: Height,
        from: Vec<u8>,
    ) -> Result<Vec<StateEntry>, SnapshotError> {
        Ok(self.ask_until_ready::<Chunk>(source, Query::Chunk { height, from }).await?.entries)
    }

    /// The next blocks up to this trusted header, from any member, starting with `source`, which becomes the one that served.
    ///
    /// The inner error is the next block that any has. It needs no quorum, so that survivors can be saved.
    #[doc(hidden)]
    pub async fn run_under(
        &self,
        source: &mut ReplicaId,
        from: Height,
        header: Header,
    ) -> Result<Result<Run, Height>, SnapshotError> {
        let anchor = Certificate { epoch: header.epoch, body: header, signatures: BTreeMap::new() };
        let deadline = Instant::now() + self.timeout;
        loop {
            let (members, mut kept, mut coming) = (self.query_client.members(), BTreeMap::new(), false);
            for member in [*source].into_iter().chain(members.all().map(|(id, _)| id)) {
                match self.query_client.ask::<Run>(member, Query::Blocks { from, anchor: header.height }).await {
                    Ok(run) if run.check(from, &anchor).is_ok() => {
                        *source = member;
                        return Ok(Ok(run));
                    }
                    Err(Miss::QueryError(QueryError::Pruned { first_kept })) if first_kept > from => {
                        kept.extend([(member, first_kept)])
                    }
                    Err(Miss::QueryError(QueryError::Later)) => coming = true,
                    _ => {}
                }
            }
            // A liar's word alone must not leave blocks out.
            let overdue = Instant::now() >= deadline;
            let needed = if overdue { members.faults().weak_quorum() } else { members.faults().quorum() };
            let certain = members.voters().filter(|voter| kept.contains_key(voter)).count() >= needed;
            match kept.into_values().min() {
                Some(first_kept) if certain && (overdue || !coming) => return Ok(Err(first_kept)),
                _ if overdue => return Err(SnapshotError::NoBlock(from)),
                _ => sleep(RETRY_PAUSE).await,
            }
        }
    }

    async fn ask_until_ready<T: borsh::BorshDeserialize>(&self, source: ReplicaId, query: Query) -> Result<T, Miss> {
        let ask = async {
            loop {
                match self.query_client.ask(source, query.clone()).await {
                    Err(Miss::QueryError(QueryError::Later)) => sleep(RETRY_PAUSE).await,
                    answer => return Ok(answer),
                }
            }
        };
        self.in_time(ask).await.unwrap_or(Err(Miss::QueryError(QueryError::Later)))
    }
}
