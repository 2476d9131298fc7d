//! Every write of keys is a transaction. It is sent as a flat list, and its answer is built from the history afterwards.

use std::collections::BTreeSet;

use futures_util::future::BoxFuture;
use prost::Message;
use quorate_app::etcd::{Applied, Comparison, KeyRange, MAX_VALUE_BYTES, Op, Position, Put, Step, Target};
use tonic::Status;

use crate::errors::{invalid, is_compacted};
use crate::proto::*;
use crate::range;
use crate::store::Store;

/// etcd's default. A transaction within another has what that leaves.
const MAX_OPERATIONS: usize = 128;

enum Request<'a> {
    Range(&'a RangeRequest),
    Put(&'a PutRequest),
    Delete(&'a DeleteRangeRequest),
    Txn(&'a TxnRequest),
}

fn requests(operations: &[RequestOp]) -> Result<Vec<Request<'_>>, Status> {
    let request = |operation| match operation {
        &RequestOp { request_range: Some(ref it), .. } => Ok(Request::Range(it)),
        RequestOp { request_put: Some(it), .. } => Ok(Request::Put(it)),
        RequestOp { request_delete_range: Some(it), .. } => Ok(Request::Delete(it)),
        RequestOp { request_txn: Some(it), .. } => Ok(Request::Txn(it)),
        // These are etcd's words for it.
        _ => Err(invalid("key not found")),
    };
    operations.iter().map(request).collect()
}

fn key_range(key: &[u8], range_end: &[u8]) -> Result<KeyRange, Status> {
    if key.is_empty() { Err(invalid("key is not provided")) } else { Ok(KeyRange::new(key, range_end)) }
}

fn comparison(compare: &Compare) -> Result<Comparison, Status> {
    let target = match compare.target {
        0 => Target::Version(compare.version),
        1 => Target::Created(compare.create_revision),
        2 => Target::Modified(compare.mod_revision),
        3 => Target::Value(compare.value.to_vec()),
        4 => Target::Lease(compare.lease),
        _ => return Err(invalid("the comparison's target is not known")),
    };
    let results = [[false, true, false], [false, false, true], [true, false, false], [true, false, true]];
    let holds_if =
        *results.get(compare.result as usize).ok_or_else(|| invalid("the comparison's result is not known"))?;
    Ok(Comparison { range: key_range(&compare.key, &compare.range_end)?, target, holds_if })
}

fn put(request: &PutRequest) -> Result<Put, Status> {
    let PutRequest { key, value, lease, ignore_value, ignore_lease, .. } = request;
    match key_range(key, &[])?.start {
        _ if *ignore_value && !value.is_empty() => Err(invalid("value is provided")),
        _ if *ignore_lease && *lease != 0 => Err(invalid("lease is provided")),
        key => {
            Ok(Put { key, value: (!ignore_value).then(|| value.to_vec()), lease: (!ignore_lease).then_some(*lease) })
        }
    }
}

fn steps_of(txn: &TxnRequest, room: usize) -> Result<Vec<Step>, Status> {
    let most = txn.compare.len().max(txn.success.len()).max(txn.failure.len());
    let room = room.checked_sub(most).ok_or_else(|| invalid("too many operations in txn request"))?;
    let comparisons = txn.compare.iter().map(comparison).collect::<Result<_, _>>()?;
    let branch = |operations| {
        let mut steps = Vec::new();
        for request in requests(operations)? {
            match request {
                Request::Range(it) => steps.extend(
                    range::check(it).map(|()| (it.revision > 0).then_some(Step::RequireRevision(it.revision)))?,
                ),
                Request::Put(it) => steps.push(Step::Put(put(it)?)),
                Request::Delete(it) => steps.push(Step::Delete(key_range(&it.key, &it.range_end)?)),
                Request::Txn(it) => steps.extend(steps_of(it, room)?),
            }
        }
        Ok::<_, Status>(steps)
    };
    let (success, failure) = (branch(&txn.success)?, branch(&txn.failure)?);
    let (test, skip) = (Step::If(comparisons, success.len() as u32 + 1), Step::Skip(failure.len() as u32));
    Ok([test].into_iter().chain(success).chain([skip]).chain(failure).collect())
}

/// What a branch may write.
#[derive(Default)]
struct Writes<'a> {
    puts: BTreeSet<&'a [u8]>,
    deletes: Vec<KeyRange>,
}

impl<'a> Writes<'a> {
    fn add_puts(&mut self, keys: impl IntoIterator<Item = &'a [u8]>) -> Result<(), Status> {
        let is_new = |key| self.puts.insert(key) && !self.deletes.iter().any(|range| range.contains(key));
        keys.into_iter().all(is_new).then_some(()).ok_or_else(|| invalid("duplicate key given in txn request"))
    }

    /// Refuses a key that is put twice, or put and deleted, just where etcd does.
    fn of(operations: &'a [RequestOp]) -> Result<Self, Status> {
        let (requests, mut writes) = (requests(operations)?, Self::default());
        for request in &requests {
            // etcd overlooks a range that has no end.
            if let Request::Delete(it) = request {
                writes.deletes.extend(Some(KeyRange::new(&it.key, &it.range_end)).filter(|range| range.end.is_some()));
            }
        }
        for request in &requests {
            if let Request::Txn(it) = request {
                let (success, failure) = (Self::of(&it.success)?, Self::of(&it.failure)?);
                writes.add_puts(success.puts.union(&failure.puts).copied())?;
                writes.deletes.extend(success.deletes.into_iter().chain(failure.deletes));
            }
        }
        writes.add_puts(
            requests.iter().filter_map(|it| if let Request::Put(it) = it { Some(&it.key[..]) } else { None }),
        )?;
        Ok(writes)
    }
}

/// Walks the path that a transaction has taken.
struct Replay<'a> {
    store: &'a Store,
    before: i64,
    succeeded: std::vec::IntoIter<bool>,
    changed: std::vec::IntoIter<u32>,
    /// How many keys the steps so far have changed.
    changes: u32,
    /// What its answer may still take.
    room: usize,
}

impl Replay<'_> {
    fn now(&self) -> Position {
        let within = |change| Position { revision: self.before + 1, change };
        self.changes.checked_sub(1).map_or(Position::end_of(self.before), within)
    }

    /// Returns how many keys it changed, with what they had been if that is wanted.
    async fn write(&mut self, keys: RangeRequest, wants_previous: bool) -> Result<(u32, Vec<KeyValue>), Status> {
        let (before, changed) = (self.now(), self.changed.next().unwrap_or(0));
        self.changes += changed;
        if !wants_previous || changed == 0 {
            return Ok((changed, Vec::new()));
        }
        Ok((changed, self.store.range_at(&keys, before, &mut self.room).await?.kvs))
    }

    fn txn<'a>(&'a mut self, txn: &'a TxnRequest) -> BoxFuture<'a, Result<TxnResponse, Status>> {
        Box::pin(async move {
            let (succeeded, mut responses) = (self.succeeded.next().unwrap_or(true), Vec::new());
            for request in requests(if succeeded { &txn.success } else { &txn.failure })? {
                let mut response = ResponseOp::default();
                match request {
                    Request::Range(it) => {
                        response.response_range = Some(self.store.range_at(it, self.now(), &mut self.room).await?);
                    }
                    Request::Put(it) => {
                        let keys = RangeRequest { key: it.key.clone(), ..Default::default() };
                        let prev_kv = self.write(keys, it.prev_kv).await?.1.pop();
                        response.response_put =
                            Some(PutResponse { header: self.store.header(self.now().revision), prev_kv });
                    }
                    Request::Delete(it) => {
                        let keys =
                            RangeRequest { key: it.key.clone(), range_end: it.range_end.clone(), ..Default::default() };
                        let (deleted, prev_kvs) = self.write(keys, it.prev_kv).await?;
                        let (header, deleted) = (self.store.header(self.now().revision), deleted.into());
                        response.response_delete_range = Some(DeleteRangeResponse { header, deleted, prev_kvs });
                    }
                    Request::Txn(it) => response.response_txn = Some(self.txn(it).await?),
                }
                responses.push(response);
            }
            Ok(TxnResponse { header: self.store.header(self.now().revision), succeeded, responses })
        })
    }
}

impl Store {
    pub async fn txn(&self, request: TxnRequest) -> Result<TxnResponse, Status> {
        let steps = steps_of(&request, MAX_OPERATIONS)?;
        Writes::of(&request.success).and(Writes::of(&request.failure))?;
        if request.encoded_len() > MAX_VALUE_BYTES {
            return Err(invalid("request is too large"));
        }
        let applied: Applied = self.run(Op::txn(steps)).await?;
        let revision = applied.revision();
        let Applied { before, succeeded, changed } = applied;
        let mut replay = Replay {
            store: self,
            before,
            succeeded: succeeded.into_iter(),
            changed: changed.into_iter(),
            changes: 0,
            room: range::MAX_RESPONSE_BYTES,
        };
        replay.txn(&request).await.map_err(|status| match status.message() {
            // Its caller must not take this for a refusal.
            cause if revision > before => {
                Status::unknown(format!("it ran as revision {revision}, but what it read cannot be fetched: {cause}"))
            }
            _ if is_compacted(&status) => {
                Status::unavailable("it changed nothing, and what it read has been compacted since")
            }
            _ => status,
        })
    }

    async fn alone(&self, operation: RequestOp) -> Result<ResponseOp, Status> {
        let request = TxnRequest { success: vec![operation], ..Default::default() };
        self.txn(request).await.map(|mut response| response.responses.remove(0))
    }

    pub async fn put(&self, request: PutRequest) -> Result<PutResponse, Status> {
        let response = self.alone(RequestOp { request_put: Some(request), ..Default::default() }).await?;
        Ok(response.response_put.expect("it answers a put"))
    }

    pub async fn delete_range(&self, request: DeleteRangeRequest) -> Result<DeleteRangeResponse, Status> {
        let response = self.alone(RequestOp { request_delete_range: Some(request), ..Default::default() }).await?;
        Ok(response.response_delete_range.expect("it answers a delete"))
    }
}
