//! Liars, crashes, outages and strangers.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use quorate_types::membership::Mode;

use super::*;

/// Adds 1 to a number by comparing its revision, as Kubernetes does.
async fn increment(server: &Server) {
    loop {
        let read = server.range(RangeRequest { key: "count".into(), ..Default::default() }).await.kvs.remove(0);
        let count: u64 = str::from_utf8(&read.value).unwrap().parse().unwrap();
        let put = PutRequest { key: "count".into(), value: (count + 1).to_string().into(), ..Default::default() };
        let compare =
            vec![Compare { target: 2, key: "count".into(), mod_revision: read.mod_revision, ..Default::default() }];
        let request = TxnRequest {
            compare,
            success: vec![RequestOp { request_put: Some(put), ..Default::default() }],
            failure: Vec::new(),
        };
        if server.remote.call::<TxnResponse>(TXN, request).await.unwrap().succeeded {
            return;
        }
    }
}

#[tokio::test]
async fn two_front_ends_lose_no_write_or_event_while_a_replica_lies_and_the_primary_dies() {
    let mut lab = Lab::prepared(7, |spec| spec.testnet = true);
    (0..6).for_each(|id| lab.start(id));
    lab.replicas.start(6, &["--byzantine", "lie"]).unwrap();
    let (first, second) = tokio::join!(Server::front_end(&lab), Server::front_end(&lab));
    let start = first.put("count", "0", 0).await;
    let mut watch = second.watch(0).await;
    let count_up = async |server: &Server| {
        for _ in 0..5 {
            increment(server).await;
        }
    };
    tokio::join!(count_up(&first), count_up(&second));
    lab.kill(0);
    tokio::join!(count_up(&first), count_up(&second));
    let (mut seen, through) = watch.until_progress().await;

    drop(second);
    count_up(&first).await;
    seen.extend(first.watch(through + 1).await.until_progress().await.0);
    assert_eq!(revisions_in(&seen), Vec::from_iter(start + 1..=start + 25));
    let values =
        seen.iter().flat_map(|it| &it.events).map(|it| [&it.prev_kv, &it.kv].map(|kv| kv.clone().unwrap().value));
    assert!(values.eq((0..25).map(|count| [count, count + 1].map(|it: u64| Bytes::from(it.to_string())))));
}

#[tokio::test]
async fn a_lease_ends_on_an_idle_cluster_and_not_because_of_an_outage() {
    let mut lab = Lab::surviving(1, Mode::Paxos).started();
    let server = Server::front_end(&lab).await;
    let mut watch = server.watch(0).await;
    server.grant(1, 0).await;
    assert!(
        watch.next_after(server.put("brief", "", 1)).await.events[0].kind == PUT
            && watch.next().await.events[0].kind == DELETE
    );

    // A real etcd's lease serves as the timer.
    let ports = PortRange::reserve(1).unwrap();
    let timer = Server::real(&lab.scratch("etcd"), &ports).await;
    let mut timed = timer.watch(0).await;
    server.grant(2, 8).await;
    server.put("held", "", 2).await;
    (0..3).for_each(|id| lab.kill(id));
    timer.grant(1, 9).await;
    timed.next_after(timer.put("timer", "", 1)).await;
    timed.next().await;
    lab.start_all();
    let term: LeaseTerm = server.stream(LEASE_KEEP_ALIVE, LeaseId { id: 2 }).await.next().await;
    assert_eq!((term.ttl, server.range(everything()).await.count), (8, 1));
}

impl Watch {
    async fn next_after(&mut self, write: impl Future) -> WatchResponse {
        write.await;
        self.next().await
    }
}

#[tokio::test]
async fn keep_alives_share_blocks() {
    let lab = Lab::surviving(0, Mode::Pbft).started();
    let server = Server::front_end(&lab).await;
    join_all((1..=200).map(|id| server.grant(id, 600))).await;
    let before = height(&lab).await;
    let mut renewals: Exchange<_, LeaseTerm> = server.stream(LEASE_KEEP_ALIVE, LeaseId { id: 999 }).await;
    (0..4000).for_each(|count| renewals.send(LeaseId { id: 1 + count % 200 }));
    let mut terms = BTreeMap::<_, usize>::new();
    for _ in 0..=4000 {
        *terms.entry(renewals.next().await.ttl).or_default() += 1;
    }
    assert_eq!(terms, [(0, 1), (600, 4000)].into());
    assert!(height(&lab).await < before + 100);
}

async fn height(lab: &Lab) -> u64 {
    lab.client().append("").await.unwrap()
}

#[tokio::test]
async fn it_serves_only_its_own_clients_and_only_with_its_keys_rights() {
    let lab = Lab::surviving(0, Mode::Pbft).started();
    let server = Server::front_end(&lab).await;
    let [authority, certificate, key] = server.files.as_ref().unwrap();
    let curl = async |flags: &str, path: &str, body: &str| {
        lab.shell(&format!("curl -s --cacert {authority} {flags} {}{path} -d '{body}' || echo refused", server.url))
            .await
    };
    let (own, put) = (&format!("--http1.1 --cert {certificate} --key {key}"), r#"{"key": "aw==", "value": "dg=="}"#);
    lab.shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=client -keyout k -out c 2>&1",
    )
    .await
    .text();
    for stranger in ["", "--cert c --key k"] {
        assert_eq!(curl(stranger, "/v3/kv/put", put).await.text().trim(), "refused");
    }
    assert_eq!(curl(own, "/v3/kv/put", put).await.json()["header"]["revision"], "2");
    let txn = r#"{"compare": [{"key": "aw==", "target": "MOD", "modRevision": 2}], "success": [{"requestRange": {"key": "aw=="}}]}"#;
    assert_eq!(curl(own, "/v3/kv/txn", txn).await.json()["responses"][0]["response_range"]["kvs"][0]["value"], "dg==");
    assert_eq!(curl(own, "/v3/kv/range", r#"{"key": "?"}"#).await.json()["error"], "key: it must be in base64");
    for _ in 0..20 {
        assert_eq!(curl(own, "/v3/auth/enable", "{}").await.json()["code"], 12);
    }
    // As etcd's Go client 3.5.0 does. The second call, on the same connection, refers to the first one's headers.
    let old = format!("{own} --http2 -H 'Host: #initially=[{0}]' {0}/v3/kv/range", server.url);
    assert_eq!(curl(&old, "/v3/kv/range", put).await.text().matches(r#""count":"1""#).count(), 2);
    let other = server.remote.call::<Empty>("/etcdserverpb.Maintenance/Defragment", Empty {}).await;
    assert_eq!(other.unwrap_err().code(), tonic::Code::Unimplemented);

    let client = lab.key().public().to_string();
    lab.as_admin(&["revoke", &client, "--write", "etcd", "--blocks"]).await.text();
    assert_eq!(curl(own, "/v3/kv/put", put).await.json()["error"], "etcdserver: permission denied");
    assert_eq!(revisions_in(&server.watch(1).await.until_progress().await.0), [2]);
    lab.as_admin(&["revoke", &client, "--read", "etcd"]).await.text();
    lab.cli(&["etcd", "--listen", "127.0.0.1:0"]).await.fails(1, &["no permission to use etcd"]);
}
