//! Copies a running etcd's keys, as they were at one revision, with their own revisions and leases.

use std::collections::BTreeSet;

use quorate_app::etcd::{Import, MAX_KEY_BYTES, MAX_VALUE_BYTES, Op, Position, Version};
use quorate_client::entropy::random_bytes;
use quorate_client::{Client, Error};
use quorate_types::Nonce;
use quorate_types::limits::KIB;
use quorate_types::text::printable;
use tonic::Status;

use crate::proto::*;
use crate::remote::Remote;
use crate::store;

const PAGE_KEYS: i64 = 200;
const BATCH_BYTES: usize = 256 * KIB;

pub enum Failure {
    Source(Status),
    Cluster(Error),
    /// A key that this store cannot hold, as text.
    TooLarge(String),
}

#[derive(Default)]
pub struct Imported {
    pub revision: i64,
    pub keys: u32,
    pub leases: BTreeSet<i64>,
    /// The source's revision at the end. If it is later, the source has had writes that were not copied.
    pub source_now: i64,
}

struct Importer<'a> {
    source: &'a Remote,
    client: &'a Client,
    id: Nonce,
    done: Imported,
}

/// `progress` is told how many keys are done, and how many there are.
pub async fn import(source: &Remote, client: &Client, progress: impl Fn(u64, u64)) -> Result<Imported, Failure> {
    let mut importer = Importer { source, client, id: random_bytes(), done: Imported::default() };
    let mut page = importer.page(vec![0], 0).await?;
    let (revision, total) = (page.header.as_ref().map_or(0, |header| header.revision), page.count as u64);
    while !importer.send(Import::Begin).await? {}
    loop {
        let next = page.kvs.last().filter(|_| page.more).map(|last| [&last.key[..], &[0]].concat());
        importer.copy(page.kvs).await?;
        progress(importer.done.keys.into(), total);
        let Some(next) = next else { break };
        page = importer.page(next, revision).await?;
    }
    let source_now = importer.page(vec![u8::MAX], 0).await?.header.map_or(0, |header| header.revision);
    importer.send(Import::Finish(revision)).await?;
    Ok(Imported { revision, source_now, ..importer.done })
}

impl Importer<'_> {
    async fn page(&self, from: Vec<u8>, revision: i64) -> Result<RangeResponse, Failure> {
        let request = RangeRequest {
            key: from.into(),
            range_end: vec![0].into(),
            limit: PAGE_KEYS,
            revision,
            ..Default::default()
        };
        self.source.call(RANGE, request).await.map_err(Failure::Source)
    }

    async fn send(&self, step: Import) -> Result<bool, Failure> {
        store::run(self.client, &Op::Import(self.id, step)).await.map_err(Failure::Cluster)
    }

    async fn copy(&mut self, kvs: Vec<KeyValue>) -> Result<(), Failure> {
        let mut leases = Vec::new();
        for id in Vec::from_iter(kvs.iter().map(|kv| kv.lease).filter(|&id| id != 0 && self.done.leases.insert(id))) {
            let asked = self.source.call(LEASE_TIME_TO_LIVE, LeaseTimeToLiveRequest { id, keys: false }).await;
            // One that has ended since has no term, and so gets the shortest.
            leases.push((id, asked.map(|it: LeaseTimeToLiveResponse| it.granted_ttl).map_err(Failure::Source)?));
        }
        if !leases.is_empty() {
            self.send(Import::Leases(leases)).await?;
        }
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for (left, kv) in (0..kvs.len()).rev().zip(kvs) {
            if kv.key.len() > MAX_KEY_BYTES || kv.value.len() > MAX_VALUE_BYTES {
                return Err(Failure::TooLarge(format!("{:.200}", printable(&kv.key))));
            }
            let at = Position { revision: kv.mod_revision, change: self.done.keys };
            let version = Version { at, created: kv.create_revision, number: kv.version, lease: kv.lease, size: 0 };
            (self.done.keys, bytes) = (self.done.keys + 1, bytes + kv.key.len() + kv.value.len());
            batch.push((kv.key.into(), version, kv.value.into()));
            if left == 0 || bytes >= BATCH_BYTES {
                self.send(Import::Keys(std::mem::take(&mut batch))).await?;
                bytes = 0;
            }
        }
        Ok(())
    }
}
