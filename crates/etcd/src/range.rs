//! Reads a range at one revision, however many pages that takes. Sorting and filtering are done here.

use std::cmp::Ordering;

use quorate_app::etcd::{KeyRange, Op, Position, RangePage, RangeQuery};
use quorate_types::limits::MIB;
use tonic::Status;

use crate::errors::{FUTURE_REVISION, invalid, is_compacted};
use crate::proto::{KeyValue, RangeRequest, RangeResponse};
use crate::store::Store;

pub const MAX_RESPONSE_BYTES: usize = 1024 * MIB;
const KEY_BYTES: usize = size_of::<KeyValue>();
const DESCEND: i32 = 2;
const BY_VALUE: i32 = 4;

pub fn check(request: &RangeRequest) -> Result<(), Status> {
    match request {
        _ if request.key.is_empty() => Err(invalid("key is not provided")),
        RangeRequest { sort_order: 0..=DESCEND, sort_target: 0..=BY_VALUE, .. } => Ok(()),
        _ => Err(invalid("invalid sort option")),
    }
}

fn order(target: i32, a: &KeyValue, b: &KeyValue) -> Ordering {
    match target {
        1 => a.version.cmp(&b.version),
        2 => a.create_revision.cmp(&b.create_revision),
        3 => a.mod_revision.cmp(&b.mod_revision),
        BY_VALUE => a.value.cmp(&b.value),
        _ => a.key.cmp(&b.key),
    }
}

impl Store {
    pub async fn range(&self, request: RangeRequest) -> Result<RangeResponse, Status> {
        check(&request)?;
        loop {
            let present = self.present().await?;
            if request.revision > present {
                return Err(Status::out_of_range(FUTURE_REVISION));
            }
            match self.range_at(&request, Position::end_of(present), &mut { MAX_RESPONSE_BYTES }).await {
                // The present has been compacted since.
                Err(status) if is_compacted(&status) && request.revision <= 0 => {}
                outcome => return outcome,
            }
        }
    }

    /// `now` is what it sees, unless it names a revision. `room` is what its answer may still take.
    pub async fn range_at(
        &self,
        request: &RangeRequest,
        now: Position,
        room: &mut usize,
    ) -> Result<RangeResponse, Status> {
        let &RangeRequest { sort_order, sort_target, keys_only, count_only, .. } = request;
        let bounds = [
            (request.min_mod_revision, request.max_mod_revision),
            (request.min_create_revision, request.max_create_revision),
        ];
        let limit = u64::try_from(request.limit).ok().filter(|&limit| limit > 0);
        // As in etcd, a target with no order sorts only the keys that the limit lets through.
        let needs_all = sort_order == DESCEND || (sort_order != 0 && sort_target != 0) || bounds != [(0, 0); 2];
        let query = RangeQuery {
            range: KeyRange::new(&request.key, &request.range_end),
            through: if request.revision > 0 { Position::end_of(request.revision) } else { now },
            limit: if count_only { 0 } else { limit.filter(|_| !needs_all).map_or(u64::MAX, |limit| limit + 1) },
            with_values: !keys_only || sort_target == BY_VALUE,
        };
        let (mut kvs, count) = self.pages(query, request.revision > 0, room).await?;
        let within = |revision, (least, most)| (least == 0 || revision >= least) && (most == 0 || revision <= most);
        kvs.retain(|it| within(it.mod_revision, bounds[0]) && within(it.create_revision, bounds[1]));
        kvs.sort_by(|a, b| if sort_order == DESCEND { order(sort_target, b, a) } else { order(sort_target, a, b) });
        let found = kvs.len();
        kvs.truncate(limit.map_or(found, |limit| limit as usize));
        kvs.iter_mut().filter(|_| keys_only).for_each(|it| it.value.clear());
        Ok(RangeResponse { header: self.header(now.revision), more: kvs.len() < found, kvs, count })
    }

    async fn pages(
        &self,
        mut query: RangeQuery,
        mut by_quorum: bool,
        room: &mut usize,
    ) -> Result<(Vec<KeyValue>, i64), Status> {
        let (mut kvs, mut count) = (Vec::new(), 0);
        loop {
            let page: RangePage = self.read(Op::Range(query.clone()), std::mem::take(&mut by_quorum)).await?;
            (query.limit, count) = (query.limit.saturating_sub(page.keys.len() as u64), count + page.count as i64);
            for (key, valued) in page.keys {
                let found = self.key_value(key.into(), valued, query.with_values).await?;
                let too_large =
                    || Status::resource_exhausted("the answer exceeds the limit of 1 GiB; read it in pages");
                *room = room.checked_sub(KEY_BYTES + found.key.len() + found.value.len()).ok_or_else(too_large)?;
                kvs.push(found);
            }
            let Some(next) = page.next else { return Ok((kvs, count)) };
            query.range.start = next;
        }
    }
}
