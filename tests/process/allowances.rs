//! No key fills the disks, and disks that are nearly full stop only growth.

use std::fs;

use quorate::store::free_bytes;
use quorate_types::limits::MIB;

use crate::lab::{Lab, edit, eventually, offline};

#[tokio::test]
async fn a_reader_that_asks_for_receipts_is_stopped_by_its_allowance_and_can_still_read() {
    let lab = Lab::running(4);
    let [reader, card, value, receipt] = ["reader.pem", "reader.card", "value", "receipt"].map(|name| lab.file(name));
    offline(&["keygen", &reader]).await.text();
    fs::write(&value, vec![b'x'; 1_000_000]).unwrap();
    lab.cli(&["kv", "put", "large", "--file", &value]).await.text();
    lab.as_admin(&["grant", &card, "--read", "kv"]).await.text();
    assert!(lab.cli(&["admin", "allowance", "--key", &reader]).await.text().contains("128 MiB an hour"));
    assert!(lab.cli(&["admin", "allowance"]).await.text().contains("no limit"));
    lab.cli(&["admin", "allowance", &card]).await.fails(1, &["only an admin"]);
    lab.as_admin(&["set-allowance", &card, "--mib-per-hour", "1"]).await.text();

    let get = async |more: &[&str]| lab.cli(&[&["kv", "get", "large", "--key", &reader], more].concat()).await;
    for _ in 0..2 {
        get(&["--receipt", &receipt]).await.text();
    }
    let height = lab.level().await.height;
    let refused = eventually("it is told why", async || {
        Some(get(&["--receipt", &receipt, "--timeout", "2s", "--json"]).await).filter(|ran| ran.code != Some(3))
    });
    let refused = refused.await;
    refused.fails(1, &["used up its allowance", "quorate admin allowance"]);
    assert_eq!((&refused.json()["code"], lab.level().await.height), (&"allowance_spent".into(), height));
    let read = eventually("it reads", async || Some(get(&["--timeout", "2s"]).await).filter(|ran| ran.code == Some(0)));
    assert_eq!(read.await.stdout.len(), 1_000_001);
    lab.as_admin(&["set-allowance", &card, "--unlimited"]).await.text();
    get(&["--receipt", &receipt]).await.text();
}

#[tokio::test]
async fn with_two_disks_nearly_full_the_cluster_serves_reads_deletes_and_admins() {
    let mut lab = Lab::running(4);
    lab.cli(&["kv", "put", "k", "v"]).await.text();
    let setting = format!("min_free_mib = {}\n", free_bytes(&lab.data(0)).unwrap() / MIB as u64 * 7 / 10);
    let alarm_is = async |lab: &Lab, on: bool| {
        let shown = async || (lab.cli(&["status", "--json"]).await.json()["disk_alarm"] == on).then_some(());
        eventually("status shows it", shown).await;
        lab.level().await;
    };
    for id in [1, 2] {
        lab.stop(id);
        edit(&lab.layout.node_file(id), |text| text + &setting);
        lab.start(id);
        lab.logs(id, "this disk is nearly full").await;
    }
    alarm_is(&lab, true).await;
    assert!(lab.cli(&["status"]).await.text().contains("stores no new data"));
    lab.cli(&["kv", "put", "k", "w"]).await.fails(1, &["nearly full", "deletes still work"]);
    assert_eq!(lab.cli(&["log", "append", "r", "--json"]).await.json()["code"], "disk_full");
    assert_eq!(lab.cli(&["kv", "get", "k"]).await.text(), "v\n");
    lab.cli(&["kv", "del", "k"]).await.text();
    lab.as_admin(&["revoke", &lab.key().public().to_string(), "--write", "log"]).await.text();

    lab.stop(1);
    edit(&lab.layout.node_file(1), |text| text.replace(&setting, ""));
    lab.start(1);
    alarm_is(&lab, false).await;
    lab.cli(&["kv", "put", "k", "w"]).await.text();
}
