//! What does not fit in one request, one result or one queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use axum::body::Body;
use futures_util::{FutureExt, stream};
use quorate_etcd::FrontEnd;
use quorate_types::membership::Mode;
use tower_service::Service;

use super::*;

#[tokio::test]
async fn the_largest_value_is_put_read_and_watched_and_a_larger_one_is_refused() {
    let lab = Lab::surviving(0, Mode::Pbft).started();
    let server = Server::front_end(&lab).await;
    let mut watch = server.watch(0).await;
    let values = [1, 2].map(|step: usize| Bytes::from_iter((0..(3 << 19) - 32).map(|at| (at * step % 251) as u8)));
    server.put("large", values[0].clone(), 0).await;
    let request = PutRequest { key: "large".into(), value: values[1].clone(), prev_kv: true, ..Default::default() };
    assert!(server.remote.call::<PutResponse>(PUT_KEY, request).await.unwrap().prev_kv.unwrap().value == values[0]);
    assert!(server.range(everything()).await.kvs[0].value == values[1]);
    let event = watch.until_progress().await.0.remove(1).events.remove(0);
    assert!([event.prev_kv, event.kv].map(|kv| kv.unwrap().value) == values);

    let request = PutRequest { key: "large".into(), value: vec![0; 3 << 19].into(), ..Default::default() };
    assert_eq!(
        server.remote.call::<PutResponse>(PUT_KEY, request).await.unwrap_err().message(),
        "etcdserver: request is too large"
    );
}

#[tokio::test]
async fn a_long_list_and_a_large_revision_come_whole_and_compaction_frees_them() {
    const KEYS: usize = 12_800;
    let lab = Lab::surviving(0, Mode::Pbft).started();
    let server = Server::front_end(&lab).await;
    let put = |number: usize| PutRequest {
        key: format!("{number:05}").into(),
        value: vec![7; 100].into(),
        ..Default::default()
    };
    for first in (0..KEYS).step_by(128) {
        let success =
            (first..first + 128).map(|it| RequestOp { request_put: Some(put(it)), ..Default::default() }).collect();
        server.remote.call::<TxnResponse>(TXN, TxnRequest { success, ..Default::default() }).await.unwrap();
    }
    let mut watch = server.watch(0).await;
    let delete = DeleteRangeRequest { key: "0".into(), range_end: "2".into(), prev_kv: false };
    let deleted: DeleteRangeResponse = server.remote.call(DELETE_RANGE, delete).await.unwrap();
    assert_eq!((deleted.deleted, watch.next().await.events.len()), (KEYS as i64, KEYS));

    let past = RangeRequest { revision: deleted.header.unwrap().revision - 1, ..everything() };
    assert!(server.range(past.clone()).await.kvs.into_iter().map(|kv| kv.key).eq((0..KEYS).map(|it| put(it).key)));
    let page = server.range(RangeRequest { limit: 500, ..past }).await;
    assert_eq!((page.kvs.len(), page.count, page.more), (500, KEYS as i64, true));

    let revision = server.put("last", "", 0).await;
    server.remote.call::<HeaderOnly>(COMPACT, CompactionRequest { revision, physical: true }).await.unwrap();
    assert_eq!(server.remote.call::<StatusResponse>(STATUS, Empty {}).await.unwrap().db_size, "last".len() as i64);
    assert_eq!(server.watch(revision - 1).await.next().await.compact_revision, revision);
}

#[tokio::test]
async fn a_watcher_that_stops_reading_misses_nothing_and_holds_up_no_other() {
    let lab = Lab::surviving(0, Mode::Pbft).started();
    let mut server = Server::front_end(&lab).await;
    let mut slow = server.watch(0).await;
    server.remote = connect(&server.url, server.files.as_ref()).await.unwrap();
    let mut quick = server.watch(0).await;
    // With the previous values, it is three times what a stream may have queued.
    for revision in 2..122 {
        server.put("key", vec![0; 200_000], 0).await;
        assert_eq!(revisions_in(&[quick.next().await]), [revision]);
    }
    let (responses, through) = slow.until_progress().await;
    assert_eq!((revisions_in(&responses), through), (Vec::from_iter(2..122), 121));
}

#[tokio::test]
async fn bodies_that_are_read_whole_count_against_the_limit_on_calls() {
    let lab = Lab::surviving(0, Mode::Pbft);
    for path in [PUT_KEY, "/v3/kv/put", "/v3/watch", "/v3/lease/keepalive", "/v3/auth/enable"] {
        let (mut routes, read) =
            (FrontEnd::new(&lab.cluster(), lab.client()).into_routes(), Arc::<AtomicUsize>::default());
        let stalled = |_| {
            let read = read.clone();
            let body = stream::poll_fn(move |_| {
                read.fetch_add(1, Ordering::Relaxed);
                Poll::<Option<std::io::Result<Bytes>>>::Pending
            });
            let request = http::Request::post(path).body(Body::from_stream(body)).unwrap();
            let mut call = Box::pin(tokio::task::unconstrained(routes.call(request)));
            assert!(call.as_mut().now_or_never().is_none());
            call
        };
        let _calls = Vec::from_iter((0..4100).map(stalled));
        assert_eq!(read.load(Ordering::Relaxed), 4096, "{path}");
    }
}
