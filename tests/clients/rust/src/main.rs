//! Uses the front end through the etcd-client crate. Usage: etcd-client-check ENDPOINT CACERT CERT KEY

use std::{env, fs};

use etcd_client::{
    Certificate, Client, Compare, CompareOp, ConnectOptions, EventType, GetOptions, Identity, LeaseTimeToLiveOptions,
    PutOptions, TlsOptions, Txn, TxnOp, WatchOptions,
};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [endpoint, cacert, cert, key] = &arguments[..] else {
        return Err("usage: etcd-client-check ENDPOINT CACERT CERT KEY".into());
    };
    let tls = TlsOptions::new()
        .ca_certificate(Certificate::from_pem(fs::read(cacert)?))
        .identity(Identity::from_pem(fs::read(cert)?, fs::read(key)?));
    let mut client = Client::connect([endpoint], Some(ConnectOptions::new().with_tls(tls))).await?;

    assert_ne!(client.status().await?.leader(), 0);
    assert!(client.member_list().await?.members().iter().any(|member| member.client_urls().contains(endpoint)));
    let first = keys(&mut client).await?;
    watch(&mut client, first).await?;
    compaction(&mut client, first).await?;
    leases(&mut client).await
}

/// Makes three revisions, and returns the first.
async fn keys(client: &mut Client) -> Result<i64> {
    let first = client.put("rust/a", "1", None).await?.header().ok_or("no header")?.revision();
    client.put("rust/b", "2", None).await?;
    let swap = Txn::new()
        .when([Compare::mod_revision("rust/a", CompareOp::Equal, first)])
        .and_then([TxnOp::put("rust/a", "3", None)]);
    assert!(client.txn(swap.clone()).await?.succeeded());
    assert!(!client.txn(swap).await?.succeeded());

    let page = client.get("rust/", Some(GetOptions::new().with_prefix().with_limit(1))).await?;
    assert_eq!((page.count(), page.more(), page.kvs()[0].value_str()?), (2, true, "3"));
    let past = client.get("rust/a", Some(GetOptions::new().with_revision(first))).await?;
    assert_eq!(past.kvs()[0].value_str()?, "1");
    Ok(first)
}

async fn watch(client: &mut Client, first: i64) -> Result {
    let mut stream = client.watch("rust/", Some(WatchOptions::new().with_prefix().with_start_revision(first))).await?;
    let created = stream.message().await?.ok_or("the watch ended")?;
    assert!(created.created());
    assert_eq!(client.delete("rust/b", None).await?.deleted(), 1);

    let mut seen = Vec::new();
    while seen.len() < 4 {
        for event in stream.message().await?.ok_or("the watch ended")?.events() {
            seen.push((event.event_type(), event.kv().ok_or("no key")?.mod_revision() - first));
        }
    }
    assert_eq!(seen, [(EventType::Put, 0), (EventType::Put, 1), (EventType::Put, 2), (EventType::Delete, 3)]);

    stream.request_progress().await?;
    let progress = stream.message().await?.ok_or("the watch ended")?;
    assert!(progress.events().is_empty());
    assert!(progress.header().ok_or("no header")?.revision() >= first + 3);
    stream.cancel(created.watch_id()).await?;
    assert!(stream.message().await?.ok_or("the watch ended")?.canceled());
    Ok(())
}

async fn compaction(client: &mut Client, first: i64) -> Result {
    client.compact(first + 1, None).await?;
    let error = client.get("rust/a", Some(GetOptions::new().with_revision(first))).await.unwrap_err();
    assert!(error.to_string().contains("required revision has been compacted"), "{error}");
    Ok(())
}

async fn leases(client: &mut Client) -> Result {
    let id = client.lease_grant(600, None).await?.id();
    client.put("rust/leased", "yes", Some(PutOptions::new().with_lease(id))).await?;
    let (mut keeper, mut answers) = client.lease_keep_alive(id).await?;
    keeper.keep_alive().await?;
    assert_eq!(answers.message().await?.ok_or("the keep-alives ended")?.ttl(), 600);
    let lease = client.lease_time_to_live(id, Some(LeaseTimeToLiveOptions::new().with_keys())).await?;
    assert_eq!(lease.keys(), [b"rust/leased"]);
    client.lease_revoke(id).await?;
    assert_eq!(client.get("rust/leased", None).await?.count(), 0);
    Ok(())
}
