//! Reads the chain. Any one replica may supply the data, and a header that enough voters sign proves it.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use quorate_app::log;
use quorate_types::crypto::{Certificate, SecretKey, Signed, Verifiable, Verifier};
use quorate_types::membership::Membership;
use quorate_types::message::{Header, OpResult, Query, QueryError, Records, RequestId};
use quorate_types::proof::{HeaderProof, Inclusion, Receipt};
use quorate_types::{Epoch, Height, ReplicaId};
use tokio::time::{Instant, sleep, timeout_at};

use crate::config::Cluster;
use crate::entropy::random_bytes;
use crate::query_client::{Miss, QueryClient};
use crate::{DEFAULT_TIMEOUT, Error, Follower, MAX_TIMEOUT};

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long the other voters are waited for, once enough have told their heads.
const THOROUGH: Duration = Duration::from_millis(500);
pub(super) const HASTY: Duration = Duration::ZERO;

pub(super) type Anchor = Certificate<Header>;

/// A connection to every member of a cluster, for the blocks and receipts that they keep.
///
/// Whatever it returns has been verified. It orders nothing, so it makes no block. Clones share the connections.
#[derive(Clone)]
pub struct Archive {
    pub(super) query_client: Arc<QueryClient>,
    verifier: Arc<Mutex<Verifier>>,
    pub(super) timeout: Duration,
}

impl Archive {
    /// Starts connecting, and keeps reconnecting. It must be called within a tokio runtime.
    pub fn new(cluster: &Cluster, key: &SecretKey) -> Self {
        Self {
            query_client: Arc::new(QueryClient::new(cluster, key)),
            verifier: Arc::new(Mutex::new(Verifier::new(random_bytes()))),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// Sets how long each call waits: 10 seconds by default, and a day at most.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self }
    }

    /// The latest block that enough voters sign for.
    pub async fn height(&self) -> Result<u64, Error> {
        Ok(self.head().await?.body.height.0)
    }

    /// Every block from this one on. It needs [`Permit::Blocks`](quorate::Permit::Blocks).
    pub fn follow(&self, from: u64) -> Follower {
        Follower::new(self.clone(), Height(from.max(1)))
    }

    /// The receipt of a request whose block is still kept. It must be this key's own, unless the key may read blocks.
    pub async fn receipt(&self, id: RequestId) -> Result<Receipt, Error> {
        self.find_receipt(id, None).await
    }

    /// The same, but proved from the header at `anchor`, which must not be before the request's block.
    pub async fn receipt_from(&self, id: RequestId, anchor: u64) -> Result<Receipt, Error> {
        self.find_receipt(id, Some(Height(anchor))).await
    }

    /// The records themselves, in order, while their block is kept. They are proved like a receipt.
    pub async fn records(&self, place: &Records) -> Result<Vec<Vec<u8>>, Error> {
        let receipt = self.receipt(place.request).await?;
        let appended = receipt.operations().filter(|it| it.application == log::ID && *it.result == OpResult::Done);
        Ok(appended.map(|it| it.operation.to_vec()).collect())
    }

    #[doc(hidden)]
    pub async fn find_receipt(&self, id: RequestId, anchor: Option<Height>) -> Result<Receipt, Error> {
        let find = async {
            if let Some(anchor) = anchor
                && anchor > self.anchor(Height::ZERO, THOROUGH).await?.body.height
            {
                return Err(Error::NoSuchHeader(anchor.0));
            }
            let receipt = self.persist(|members| async move { self.search(&members, id, anchor).await }).await?;
            let too_early = anchor.filter(|&anchor| anchor < receipt.header_proof.anchor.body.height);
            too_early.map_or(Ok(receipt), |anchor| Err(Error::NoSuchHeader(anchor.0)))
        };
        self.in_time(find).await
    }

    /// The same receipt, signed by today's voters. It need not be this key's own, but its block must still be kept.
    pub async fn renew(&self, receipt: &Receipt) -> Result<Receipt, Error> {
        let round = async |members: Arc<Membership>| {
            let attempt = |source| self.proved(&members, source, receipt.inclusion.clone(), None);
            let (mut attempts, mut misses) = (FuturesUnordered::from_iter(members.voters().map(attempt)), Vec::new());
            while let Some(attempt) = attempts.next().await {
                match attempt {
                    Ok(renewed) => return Ok(renewed),
                    Err(miss) => misses.push(miss),
                }
            }
            Err(misses)
        };
        self.in_time(self.persist(round)).await
    }

    #[doc(hidden)]
    pub async fn head(&self) -> Result<Anchor, Error> {
        self.in_time(self.anchor(Height::ZERO, THOROUGH)).await
    }

    #[doc(hidden)]
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        tokio::time::timeout(self.timeout, work).await.unwrap_or(Err(Error::NoAnswer))
    }

    /// With every epoch that it has learnt of.
    #[doc(hidden)]
    pub fn cluster(&self) -> Cluster {
        self.query_client.cluster()
    }

    /// Waits until it has the epoch change proofs to this epoch.
    #[doc(hidden)]
    pub async fn reach(&self, epoch: Epoch) -> Result<Cluster, Error> {
        if epoch > Epoch::FIRST {
            self.in_time(async {
                Ok(self.query_client.while_in(epoch.previous(), std::future::pending::<()>()).await)
            })
            .await?;
        }
        Ok(self.cluster())
    }

    /// Repeats a round of questions until it succeeds, or a quorum of one epoch has said that it never will.
    pub(super) async fn persist<T, F: Future<Output = Result<T, Vec<Miss>>>>(
        &self,
        mut round: impl FnMut(Arc<Membership>) -> F,
    ) -> Result<T, Error> {
        loop {
            let members = self.query_client.members();
            match self.query_client.while_in(members.epoch(), round(members.clone())).await {
                Some(Ok(found)) => return Ok(found),
                Some(Err(misses)) => verdict(&members, &misses)?,
                None => continue,
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    fn verify<T: Verifiable>(&self, members: &Membership, value: T) -> Result<T, Miss> {
        let mut verifier = self.verifier.lock().expect("nothing panics while it is held");
        Ok(verifier.verify(members, value).map_err(|_| Miss::False)?.into_inner())
    }

    /// A recent header at or after `at_least`. It waits for one for as long as that takes.
    pub(super) async fn anchor(&self, at_least: Height, grace: Duration) -> Result<Anchor, Error> {
        self.persist(|members| async move { self.latest(&members, at_least, grace).await }).await
    }

    async fn latest(&self, members: &Membership, at_least: Height, grace: Duration) -> Result<Anchor, Vec<Miss>> {
        let mut heads = self.heads(members, at_least, grace).await?;
        // Of that many, one is honest, so a liar's height is never waited for.
        heads.sort_by_key(|head| std::cmp::Reverse(head.body.height));
        let height = heads[members.faults().weak_quorum() - 1].body.height;
        self.certify(members, height, heads).await.map_err(|_| Vec::new())
    }

    fn signed_headers(
        &self,
        members: &Membership,
        query: Query,
    ) -> FuturesUnordered<impl Future<Output = Result<Signed<Header>, Miss>>> {
        let (first, last) = (query.awaits(), if let Query::Header(height) = query { height } else { Height::MAX });
        let ask = move |voter, query| async move {
            let header: Signed<Header> = self.verify(members, self.query_client.ask(voter, query).await?)?;
            let wanted = header.signer == voter && (first..=last).contains(&header.body.height);
            if wanted { Ok(header) } else { Err(Miss::False) }
        };
        members.voters().map(|voter| ask(voter, query.clone())).collect()
    }

    async fn heads(
        &self,
        members: &Membership,
        at_least: Height,
        grace: Duration,
    ) -> Result<Vec<Signed<Header>>, Vec<Miss>> {
        let (mut answers, needed) =
            (self.signed_headers(members, Query::Head { at_least }), members.faults().weak_quorum());
        let (mut heads, mut misses, mut deadline) = (Vec::new(), Vec::new(), Instant::now() + MAX_TIMEOUT);
        while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
            match answer {
                Ok(head) => heads.push(head),
                Err(miss) => misses.push(miss),
            }
            // Short of a quorum, a liar's low head could set the pace.
            if heads.len() >= needed {
                let wait = if heads.len() >= members.faults().quorum() { grace } else { THOROUGH };
                deadline = deadline.min(Instant::now() + wait);
            }
        }
        if heads.len() >= needed { Ok(heads) } else { Err(misses) }
    }

    async fn certify(
        &self,
        members: &Membership,
        height: Height,
        mut votes: Vec<Signed<Header>>,
    ) -> Result<Anchor, Miss> {
        votes.retain(|vote| vote.body.height == height);
        let (mut answers, needed) =
            (self.signed_headers(members, Query::Header(height)), members.faults().weak_quorum());
        let mut miss = Miss::False;
        loop {
            if let Some(anchor) =
                votes.iter().find_map(|vote| Certificate::gather(vote.epoch, &vote.body, &votes, needed))
            {
                return Ok(anchor);
            }
            match answers.next().await {
                Some(Ok(vote)) => votes.push(vote),
                Some(Err(latest)) => miss = latest,
                None => return Err(miss),
            }
        }
    }

    async fn search(&self, members: &Membership, id: RequestId, anchor: Option<Height>) -> Result<Receipt, Vec<Miss>> {
        let attempt = async |source| (source, self.receipt_of(members, source, id, anchor).await);
        let mut attempts: FuturesUnordered<_> = members.all().map(|(source, _)| attempt(source)).collect();
        let (mut found, mut misses) = (Vec::new(), Vec::new());
        while let Some((source, attempt)) = attempts.next().await {
            match attempt {
                Ok(receipt) => found.push(receipt),
                Err(miss) => misses.extend(members.is_voter(source).then_some(miss)),
            }
            // A liar may offer a later block that repeats the request, where large results are forgotten.
            let is_first_run = |receipt: &Receipt| receipt.height() == receipt.inclusion.header.height.0;
            if found.iter().any(is_first_run) || found.len() >= members.faults().weak_quorum() {
                break;
            }
        }
        found.into_iter().min_by_key(|receipt| receipt.inclusion.header.height).ok_or(misses)
    }

    async fn receipt_of(
        &self,
        members: &Membership,
        source: ReplicaId,
        id: RequestId,
        wanted: Option<Height>,
    ) -> Result<Receipt, Miss> {
        let inclusion: Inclusion = self.verify(members, self.query_client.ask(source, Query::Request(id)).await?)?;
        if inclusion.request.id() == id {
            self.proved(members, source, inclusion, wanted).await
        } else {
            Err(Miss::False)
        }
    }

    async fn proved(
        &self,
        members: &Membership,
        source: ReplicaId,
        inclusion: Inclusion,
        wanted: Option<Height>,
    ) -> Result<Receipt, Miss> {
        let height = inclusion.header.height;
        let anchor = match self.certify(members, height.max(wanted.unwrap_or(Height::ZERO)), Vec::new()).await {
            // Too few voters may keep that header, and any later one will do.
            Err(_) if wanted.is_none() => self.latest(members, height, HASTY).await.map_err(|_| Miss::False)?,
            anchor => anchor?,
        };
        let path = self.query_client.ask(source, Query::Path { height, anchor: anchor.body.height }).await?;
        let cluster = self.cluster();
        let changes = cluster.epoch_chain().changes_for_receipt(anchor.epoch);
        let receipt = Receipt { inclusion, header_proof: HeaderProof { anchor, path }, changes };
        let mut verifier = self.verifier.lock().expect("nothing panics while it is held");
        match receipt.check(cluster.epoch_chain(), &mut verifier) {
            Ok(_) => Ok(receipt),
            // The voters have signed another header for its height.
            Err(_)
                if receipt.header_proof.anchor.body.height == height
                    && receipt.header_proof.anchor.body != receipt.inclusion.header =>
            {
                Err(Miss::QueryError(QueryError::NotFound))
            }
            Err(_) => Err(Miss::False),
        }
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

/// Once every voter has failed: an error if a quorum gives one reason that will not pass.
fn verdict(members: &Membership, misses: &[Miss]) -> Result<(), Error> {
    let (mut close_reasons, mut firsts) = (Vec::new(), Vec::new());
    let (mut denials, mut absences, mut hopes) = (0, 0, 0);
    for miss in misses {
        match miss {
            Miss::Link(error) if error.is_final() => close_reasons.push(error),
            Miss::QueryError(QueryError::Denied) => denials += 1,
            Miss::QueryError(QueryError::NotFound) => absences += 1,
            Miss::QueryError(QueryError::Pruned { first_kept }) => firsts.push(*first_kept),
            Miss::QueryError(QueryError::Later) => hopes += 1,
            Miss::Link(_) | Miss::False => {}
        }
    }
    firsts.sort_unstable();
    let (quorum, liars) = (members.faults().quorum(), members.faults().weak_quorum() - 1);
    if hopes > liars {
        Ok(())
    } else if close_reasons.len() >= quorum {
        Err(Error::refused(close_reasons[liars]))
    } else if denials + close_reasons.len() >= quorum {
        Err(Error::Forbidden)
    } else if firsts.len() >= quorum {
        Err(Error::Pruned { first_kept: firsts[liars].0 })
    } else if absences + firsts.len() >= quorum {
        Err(Error::NoReceipt)
    } else {
        Ok(())
    }
}
