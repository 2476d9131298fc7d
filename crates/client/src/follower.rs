//! Streams blocks from whichever replica has been quickest, and moves on when that one fails or lies.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quorate_types::membership::Membership;
use quorate_types::message::Query;
use quorate_types::proof::{Block, HeaderProof, Run};
use quorate_types::{Height, ReplicaId};
use tokio::time::Instant;

use crate::archive::{Anchor, HASTY};
use crate::query_client::{Miss, PATIENCE};
use crate::{Archive, Error};

/// A slow or failed source is tried again once the others have been used for this many times its cost.
const FORGIVENESS: u32 = 100;

/// Verified blocks in order of height, with no gap and no repeat. [`Archive::follow`] makes one.
#[derive(Debug)]
pub struct Follower {
    archive: Archive,
    /// The first block that has not been fetched.
    next: Height,
    ready: VecDeque<Block>,
    anchor: Option<Anchor>,
    /// What each replica's last answer took for each block.
    costs: Mutex<BTreeMap<ReplicaId, Duration>>,
}

impl Follower {
    pub(super) fn new(archive: Archive, next: Height) -> Self {
        Self { archive, next, ready: VecDeque::new(), anchor: None, costs: Mutex::default() }
    }

    /// Waits for as long as it takes, through idleness and outages. Dropping the future loses no block.
    ///
    /// It fails when the block is pruned, or when the key may no longer read blocks.
    pub async fn next(&mut self) -> Result<Block, Error> {
        loop {
            if let Some(block) = self.ready.pop_front() {
                return Ok(block);
            }
            let anchor = match self.anchor.clone().filter(|anchor| anchor.body.height >= self.next) {
                Some(anchor) => anchor,
                None => self.archive.anchor(self.next, HASTY).await?,
            };
            self.anchor = Some(anchor.clone());
            self.ready = self.fetch(&anchor).await?.0.blocks.into();
        }
    }

    /// Fails now, and not at the first block, if the cluster is out of reach or will not serve this stream.
    #[doc(hidden)]
    pub async fn check(&mut self) -> Result<(), Error> {
        let head = self.archive.head().await?;
        let archive = self.archive.clone();
        if head.body.height >= self.next {
            self.ready = archive.in_time(self.fetch(&head)).await?.0.blocks.into();
        } else if head.body.height > Height::ZERO
            && let Err(Error::Forbidden) = archive.in_time(archive.follow(head.body.height.0).fetch(&head)).await
        {
            return Err(Error::Forbidden);
        }
        Ok(())
    }

    /// The next blocks up to the anchor's, which must not be before them.
    #[doc(hidden)]
    pub async fn fetch(&mut self, anchor: &Anchor) -> Result<(Run, HeaderProof), Error> {
        let fetched = self.archive.persist(|members| self.try_each(members, anchor)).await?;
        self.next += fetched.0.blocks.len() as u64;
        Ok(fetched)
    }

    async fn try_each(&self, members: Arc<Membership>, anchor: &Anchor) -> Result<(Run, HeaderProof), Vec<Miss>> {
        let costs = || self.costs.lock().expect("nothing panics while it is held");
        let (mut sources, mut misses) = (Vec::from_iter(members.all().map(|(id, _)| id)), Vec::new());
        sources.sort_by_key(|source| costs().get(source).copied());
        for source in sources {
            let (asked, query) = (Instant::now(), Query::Blocks { from: self.next, anchor: anchor.body.height });
            let check = |run: Run| {
                run.check(self.next, anchor).map(|header_proof| (run, header_proof)).map_err(|_| Miss::False)
            };
            match self.archive.query_client.ask(source, query).await.and_then(check) {
                Ok((run, header_proof)) => {
                    let forgiven = asked.elapsed() / FORGIVENESS;
                    costs().values_mut().for_each(|cost| *cost = cost.saturating_sub(forgiven));
                    costs().insert(source, asked.elapsed() / run.blocks.len() as u32);
                    return Ok((run, header_proof));
                }
                Err(miss) => {
                    costs().insert(source, PATIENCE);
                    misses.extend(members.is_voter(source).then_some(miss));
                }
            }
        }
        Err(misses)
    }
}
