//! The messages of etcd's v3 API that we serve, with its field numbers and names.
//!
//! Messages with the same fields share a type. A `oneof` is its fields side by side, which is the same on the wire.

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::json::{Json, object, take_field};

/// `as` gives a field's name in JSON, if that differs. An enumeration is followed by its values' names.
macro_rules! messages {
    ($($name:ident { $($field:ident $(as $json:literal)?: $kind:ty = ($($wire:tt)*) $([$($value:ident)*])?,)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($wire)*)] pub $field: $kind,)*
        }

        #[allow(unused_mut, unused_variables, reason = "one message has no field")]
        impl Json for $name {
            fn to_json(&self, _: &[&str]) -> Value {
                let mut fields = Map::new();
                $(if self.$field != <$kind>::default() {
                    let value = self.$field.to_json(&[$($(stringify!($value)),*)?]);
                    fields.insert([$($json,)? stringify!($field)][0].into(), value);
                })*
                fields.into()
            }

            fn from_json(json: Value, _: &[&str]) -> Result<Self, String> {
                let mut fields = object(json)?;
                Ok(Self {
                    $($field: take_field(&mut fields, [$($json,)? stringify!($field)][0], &[$($(stringify!($value)),*)?])?,)*
                })
            }
        }
    )*};
}

messages! {
    Empty {}
    ResponseHeader {
        cluster_id: u64 = (uint64, tag = "1"),
        member_id: u64 = (uint64, tag = "2"),
        revision: i64 = (int64, tag = "3"),
        raft_term: u64 = (uint64, tag = "4"),
    }
    HeaderOnly {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
    }
    KeyValue {
        key: Bytes = (bytes = "bytes", tag = "1"),
        create_revision: i64 = (int64, tag = "2"),
        mod_revision: i64 = (int64, tag = "3"),
        version: i64 = (int64, tag = "4"),
        value: Bytes = (bytes = "bytes", tag = "5"),
        lease: i64 = (int64, tag = "6"),
    }
    Event {
        kind as "type": i32 = (int32, tag = "1") [PUT DELETE],
        kv: Option<KeyValue> = (message, optional, tag = "2"),
        prev_kv: Option<KeyValue> = (message, optional, tag = "3"),
    }
    RangeRequest {
        key: Bytes = (bytes = "bytes", tag = "1"),
        range_end: Bytes = (bytes = "bytes", tag = "2"),
        limit: i64 = (int64, tag = "3"),
        revision: i64 = (int64, tag = "4"),
        sort_order: i32 = (int32, tag = "5") [NONE ASCEND DESCEND],
        sort_target: i32 = (int32, tag = "6") [KEY VERSION CREATE MOD VALUE],
        serializable: bool = (bool, tag = "7"),
        keys_only: bool = (bool, tag = "8"),
        count_only: bool = (bool, tag = "9"),
        min_mod_revision: i64 = (int64, tag = "10"),
        max_mod_revision: i64 = (int64, tag = "11"),
        min_create_revision: i64 = (int64, tag = "12"),
        max_create_revision: i64 = (int64, tag = "13"),
    }
    RangeResponse {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        kvs: Vec<KeyValue> = (message, repeated, tag = "2"),
        more: bool = (bool, tag = "3"),
        count: i64 = (int64, tag = "4"),
    }
    PutRequest {
        key: Bytes = (bytes = "bytes", tag = "1"),
        value: Bytes = (bytes = "bytes", tag = "2"),
        lease: i64 = (int64, tag = "3"),
        prev_kv: bool = (bool, tag = "4"),
        ignore_value: bool = (bool, tag = "5"),
        ignore_lease: bool = (bool, tag = "6"),
    }
    PutResponse {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        prev_kv: Option<KeyValue> = (message, optional, tag = "2"),
    }
    DeleteRangeRequest {
        key: Bytes = (bytes = "bytes", tag = "1"),
        range_end: Bytes = (bytes = "bytes", tag = "2"),
        prev_kv: bool = (bool, tag = "3"),
    }
    DeleteRangeResponse {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        deleted: i64 = (int64, tag = "2"),
        prev_kvs: Vec<KeyValue> = (message, repeated, tag = "3"),
    }
    RequestOp {
        request_range: Option<RangeRequest> = (message, optional, tag = "1"),
        request_put: Option<PutRequest> = (message, optional, tag = "2"),
        request_delete_range: Option<DeleteRangeRequest> = (message, optional, tag = "3"),
        request_txn: Option<TxnRequest> = (message, optional, tag = "4"),
    }
    ResponseOp {
        response_range: Option<RangeResponse> = (message, optional, tag = "1"),
        response_put: Option<PutResponse> = (message, optional, tag = "2"),
        response_delete_range: Option<DeleteRangeResponse> = (message, optional, tag = "3"),
        response_txn: Option<TxnResponse> = (message, optional, tag = "4"),
    }
    Compare {
        result: i32 = (int32, tag = "1") [EQUAL GREATER LESS NOT_EQUAL],
        target: i32 = (int32, tag = "2") [VERSION CREATE MOD VALUE LEASE],
        key: Bytes = (bytes = "bytes", tag = "3"),
        version: i64 = (int64, tag = "4"),
        create_revision: i64 = (int64, tag = "5"),
        mod_revision: i64 = (int64, tag = "6"),
        value: Bytes = (bytes = "bytes", tag = "7"),
        lease: i64 = (int64, tag = "8"),
        range_end: Bytes = (bytes = "bytes", tag = "64"),
    }
    TxnRequest {
        compare: Vec<Compare> = (message, repeated, tag = "1"),
        success: Vec<RequestOp> = (message, repeated, tag = "2"),
        failure: Vec<RequestOp> = (message, repeated, tag = "3"),
    }
    TxnResponse {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        succeeded: bool = (bool, tag = "2"),
        responses: Vec<ResponseOp> = (message, repeated, tag = "3"),
    }
    CompactionRequest {
        revision: i64 = (int64, tag = "1"),
        physical: bool = (bool, tag = "2"),
    }
    WatchRequest {
        create_request: Option<WatchCreateRequest> = (message, optional, tag = "1"),
        cancel_request: Option<WatchCancelRequest> = (message, optional, tag = "2"),
        progress_request: Option<Empty> = (message, optional, tag = "3"),
    }
    WatchCreateRequest {
        key: Bytes = (bytes = "bytes", tag = "1"),
        range_end: Bytes = (bytes = "bytes", tag = "2"),
        start_revision: i64 = (int64, tag = "3"),
        progress_notify: bool = (bool, tag = "4"),
        filters: Vec<i32> = (int32, repeated, tag = "5") [NOPUT NODELETE],
        prev_kv: bool = (bool, tag = "6"),
        watch_id: i64 = (int64, tag = "7"),
        fragment: bool = (bool, tag = "8"),
    }
    WatchCancelRequest {
        watch_id: i64 = (int64, tag = "1"),
    }
    WatchResponse {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        watch_id: i64 = (int64, tag = "2"),
        created: bool = (bool, tag = "3"),
        canceled: bool = (bool, tag = "4"),
        compact_revision: i64 = (int64, tag = "5"),
        cancel_reason: String = (string, tag = "6"),
        fragment: bool = (bool, tag = "7"),
        events: Vec<Event> = (message, repeated, tag = "11"),
    }
    LeaseGrantRequest {
        ttl as "TTL": i64 = (int64, tag = "1"),
        id as "ID": i64 = (int64, tag = "2"),
    }
    LeaseTerm {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        id as "ID": i64 = (int64, tag = "2"),
        ttl as "TTL": i64 = (int64, tag = "3"),
    }
    LeaseId {
        id as "ID": i64 = (int64, tag = "1"),
    }
    LeaseTimeToLiveRequest {
        id as "ID": i64 = (int64, tag = "1"),
        keys: bool = (bool, tag = "2"),
    }
    LeaseTimeToLiveResponse {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        id as "ID": i64 = (int64, tag = "2"),
        ttl as "TTL": i64 = (int64, tag = "3"),
        granted_ttl as "grantedTTL": i64 = (int64, tag = "4"),
        keys: Vec<Bytes> = (bytes = "bytes", repeated, tag = "5"),
    }
    LeaseLeasesResponse {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        leases: Vec<LeaseId> = (message, repeated, tag = "2"),
    }
    Member {
        id as "ID": u64 = (uint64, tag = "1"),
        name: String = (string, tag = "2"),
        peer_urls as "peerURLs": Vec<String> = (string, repeated, tag = "3"),
        client_urls as "clientURLs": Vec<String> = (string, repeated, tag = "4"),
    }
    MemberListResponse {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        members: Vec<Member> = (message, repeated, tag = "2"),
    }
    StatusResponse {
        header: Option<ResponseHeader> = (message, optional, tag = "1"),
        version: String = (string, tag = "2"),
        db_size as "dbSize": i64 = (int64, tag = "3"),
        leader: u64 = (uint64, tag = "4"),
        raft_index as "raftIndex": u64 = (uint64, tag = "5"),
        raft_term as "raftTerm": u64 = (uint64, tag = "6"),
        raft_applied_index as "raftAppliedIndex": u64 = (uint64, tag = "7"),
        db_size_in_use as "dbSizeInUse": i64 = (int64, tag = "9"),
    }
}

pub const PUT: i32 = 0;
pub const DELETE: i32 = 1;

pub const RANGE: &str = "/etcdserverpb.KV/Range";
pub const PUT_KEY: &str = "/etcdserverpb.KV/Put";
pub const DELETE_RANGE: &str = "/etcdserverpb.KV/DeleteRange";
pub const TXN: &str = "/etcdserverpb.KV/Txn";
pub const COMPACT: &str = "/etcdserverpb.KV/Compact";
pub const WATCH: &str = "/etcdserverpb.Watch/Watch";
pub const LEASE_GRANT: &str = "/etcdserverpb.Lease/LeaseGrant";
pub const LEASE_REVOKE: &str = "/etcdserverpb.Lease/LeaseRevoke";
pub const LEASE_KEEP_ALIVE: &str = "/etcdserverpb.Lease/LeaseKeepAlive";
pub const LEASE_TIME_TO_LIVE: &str = "/etcdserverpb.Lease/LeaseTimeToLive";
pub const LEASE_LEASES: &str = "/etcdserverpb.Lease/LeaseLeases";
pub const MEMBER_LIST: &str = "/etcdserverpb.Cluster/MemberList";
pub const STATUS: &str = "/etcdserverpb.Maintenance/Status";
