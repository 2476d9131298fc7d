//! Leases. All of a front end's keep-alives share a few writes a second.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use quorate_app::etcd::{LeaseDetails, Op};
use quorate_client::Error;
use quorate_client::entropy::random_bytes;
use tonic::Status;

use crate::FrontEnd;
use crate::batcher::Batcher;
use crate::errors::status_of;
use crate::proto::*;
use crate::store::{self, Store};

const RENEWAL_PERIOD: Duration = Duration::from_millis(100);
/// On one stream.
const MAX_UNANSWERED: usize = 4096;

/// From a lease to its seconds and the store's revision.
pub type Renewals = Batcher<i64, (i64, i64)>;

pub fn renewals(store: Arc<Store>) -> Renewals {
    Batcher::start(RENEWAL_PERIOD, move |leases| {
        let (store, operation) = (store.clone(), Op::Renew(leases));
        async move {
            loop {
                match store::run::<(Vec<i64>, i64)>(store.client(), &operation).await {
                    // Renewing twice does no harm.
                    Err(Error::ResultForgotten(_)) => {}
                    outcome => {
                        return outcome.map(|(ttls, revision)| ttls.into_iter().map(|ttl| (ttl, revision)).collect());
                    }
                }
            }
        }
    })
}

impl FrontEnd {
    /// It is answered only once the renewal is in a block.
    pub(crate) fn keep_alive(
        self: Arc<Self>,
        requests: impl Stream<Item = Result<LeaseId, Status>>,
    ) -> impl Stream<Item = Result<LeaseTerm, Status>> {
        let renew = move |request: Result<LeaseId, Status>| {
            let front_end = self.clone();
            async move {
                let id = request?.id;
                loop {
                    match front_end.renewals.ask(id).await {
                        Err(error) if error.is_outage() => {}
                        Err(error) => return Err(status_of(error)),
                        Ok((ttl, revision)) => {
                            return Ok(LeaseTerm { header: front_end.store.header(revision), id, ttl });
                        }
                    }
                }
            }
        };
        requests.map(renew).buffered(MAX_UNANSWERED)
    }
}

impl Store {
    pub async fn grant(&self, LeaseGrantRequest { ttl, id }: LeaseGrantRequest) -> Result<LeaseTerm, Status> {
        let id = if id == 0 { (i64::from_le_bytes(random_bytes()) & i64::MAX).max(1) } else { id };
        let (ttl, revision) = self.run(Op::Grant { lease: id, ttl }).await?;
        Ok(LeaseTerm { header: self.header(revision), id, ttl })
    }

    pub async fn revoke(&self, LeaseId { id }: LeaseId) -> Result<HeaderOnly, Status> {
        self.run(Op::Revoke(id)).await.map(|revision| HeaderOnly { header: self.header(revision) })
    }

    pub async fn time_to_live(&self, request: LeaseTimeToLiveRequest) -> Result<LeaseTimeToLiveResponse, Status> {
        let (id, mut keys, mut keys_from) = (request.id, Vec::new(), request.keys.then(Vec::new));
        loop {
            let (details, revision): (Option<LeaseDetails>, _) = self.run(Op::Lease { lease: id, keys_from }).await?;
            let header = self.header(revision);
            let Some(details) = details else {
                return Ok(LeaseTimeToLiveResponse { header, id, ttl: -1, ..Default::default() });
            };
            keys.extend(details.keys.into_iter().map(Into::into));
            keys_from = details.next;
            if keys_from.is_none() {
                return Ok(LeaseTimeToLiveResponse {
                    header,
                    id,
                    ttl: details.left,
                    granted_ttl: details.granted,
                    keys,
                });
            }
        }
    }

    pub async fn leases(&self) -> Result<LeaseLeasesResponse, Status> {
        let (mut leases, mut from) = (Vec::new(), 0);
        loop {
            let (page, revision): (Vec<i64>, _) = self.run(Op::Leases { from }).await?;
            leases.extend(page.iter().map(|&id| LeaseId { id }));
            match page.last().and_then(|&last| (last as u64).checked_add(1)) {
                Some(next) => from = next,
                None => return Ok(LeaseLeasesResponse { header: self.header(revision), leases }),
            }
        }
    }
}
