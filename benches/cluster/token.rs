//! What it costs for every voter to sign in a PKCS#11 token, which here is SoftHSM.

use std::process::Command;

use quorate::loadgen::{Load, Report, Workload};
use quorate::testnet::LocalCluster;
use quorate_types::membership::Mode;

use crate::lab::{Lab, program};
use crate::{Table, Wanted, load};

const PAIRS: usize = 3;
/// In the cluster's folder. It leaves a script that runs the program with that token.
const IMPORT: &str = r#"export SOFTHSM2_CONF=$PWD/softhsm.conf
    mkdir tokens; echo "directories.tokendir = $PWD/tokens" >softhsm.conf
    softhsm2-util --init-token --free --label bench --pin 123456 --so-pin 12345678
    for node in node-?; do
        softhsm2-util --import $node/key.pem --token bench --label $node --id 0${node#node-} --pin 123456
        echo "pkcs11:object=$node?module-path=/usr/lib/softhsm/libsofthsm2.so&pin-value=123456" >$node/key.pem
    done
    printf '#!/bin/sh\nSOFTHSM2_CONF=%s exec %s "$@"\n' $SOFTHSM2_CONF "$0" >program; chmod +x program"#;

async fn run(load: Load, in_token: bool) -> Report {
    let mut lab = Lab::smallest(Mode::Pbft);
    if in_token {
        lab.leader().await;
        lab.replicas.shut_down();
        let layout = lab.replicas.layout().clone();
        let import = Command::new("sh").args(["-ec", IMPORT]).arg(program()).current_dir(&layout.0).output().unwrap();
        assert!(import.status.success(), "{}", String::from_utf8_lossy(&import.stderr));
        lab.replicas = LocalCluster::new(layout.0.join("program"), layout);
        // SoftHSM rewrites its token's file at each login, and a process that starts just then finds no token.
        for id in 0..lab.voters {
            std::fs::remove_file(lab.replicas.log_file(id)).unwrap();
            lab.replicas.start(id, &[]).unwrap();
            while !std::fs::read_to_string(lab.replicas.log_file(id)).unwrap().contains("starts at height") {
                assert!(lab.replicas.reap().is_empty(), "{}", lab.replicas.last_words(id));
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        }
    }
    lab.run(load).await
}

pub async fn measure(wanted: &Wanted) {
    let mut table = Table::of("Work | In files: op/s | p50 ms | In a token: op/s | p50 ms");
    for (name, clients, inflight) in [("token: one client", 1, 1), ("token: 8 × 4096", 8, 4096)] {
        for _ in (0..PAIRS).filter(|_| wanted.has(name)) {
            let load = load(Workload::Append, clients, inflight);
            let (file, token) = (run(load, false).await, run(load, true).await);
            table.row(format_args!(
                "{name} | {:.0} | {:.1} | {:.0} | {:.1}",
                file.ops_per_s, file.p50_ms, token.ops_per_s, token.p50_ms
            ));
        }
    }
}
