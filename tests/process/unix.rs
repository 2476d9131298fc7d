//! Pipes, signals, owners and variables, as other Unix tools treat them.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use quorate_types::Duty;
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::lab::{Lab, edit, eventually};

const NOBODY: u32 = 65534;

#[tokio::test]
async fn a_backup_streams_out_and_in_and_leaves_no_file() {
    let mut lab = Lab::running(4);
    lab.client().put("k", "secret").await.unwrap();
    let saved = lab.shell("quorate backup save - --timeout 90s --json | gzip >b.gz; ls").await;
    assert_eq!(saved.text(), "b.gz\ncluster\n");
    assert!(saved.stderr.contains(r#""valid":true"#), "{}", saved.stderr);
    lab.shell("zcat b.gz | quorate backup verify -").await.text();
    lab.shell("zcat b.gz >b; head -c -1 b | quorate backup verify -").await.fails(1, &["cannot be used"]);
    lab.shell(
        "mkfifo pipe; quorate backup verify pipe & quorate backup save pipe --timeout 90s; wait $!; test -p pipe",
    )
    .await
    .text();
    lab.shell("quorate backup save - --timeout 90s >/dev/full").await.fails(2, &["No space"]);

    lab.stop(3);
    lab.shell("quorate backup save - --node cluster/node-3/node.toml | quorate backup verify -").await.text();
    lab.shell("zcat b.gz | quorate backup restore - cluster/node-3/node.toml").await.text();
    lab.start(3);
    lab.serves_as(3, Duty::Voter).await;
}

#[tokio::test]
async fn every_other_file_may_be_a_pipe() {
    let lab = Lab::running(1);
    lab.level().await;
    let admin = "--key cluster/admin.pem --timeout 90s";
    for (script, expected) in [
        ("echo -n v | quorate kv put k --file - --receipt - --timeout 90s | quorate verify -", "Verified"),
        ("quorate kv get k --key <(cat $QUORATE_KEY) --cluster - --timeout 90s <$QUORATE_CLUSTER", "v"),
        ("quorate export /dev/stdout --timeout 90s | quorate audit -", "Replay gives the same"),
        (
            "quorate keygen - | quorate card - --peers a:1 | quorate genesis - --replica - --admin <(quorate keygen - | quorate card -)",
            "nonce",
        ),
        (
            &format!(
                "quorate admin propose - set-mode paxos {admin} | quorate admin approve - {admin} | quorate admin submit - {admin}"
            ),
            "switch the cluster to paxos",
        ),
    ] {
        assert!(lab.shell(script).await.text().contains(expected), "{script}");
    }
    assert!(!lab.scratch("-").exists());
}

#[tokio::test]
async fn an_empty_variable_counts_as_unset() {
    let lab = Lab::running(1);
    let empty = "QUORATE_LOG= QUORATE_PEER_LISTEN= QUORATE_PASSPHRASE_FILE= XDG_STATE_HOME= TMPDIR=";
    lab.shell(&format!("{empty} quorate kv put k v --timeout 90s")).await.text();
    lab.shell("QUORATE_KEY= quorate kv get k").await.fails(2, &["no key is named"]);
}

#[tokio::test]
async fn a_replica_goes_on_after_a_hangup_and_serves_a_renewed_certificate() {
    let mut lab = Lab::prepared(1, |_| {});
    let certify = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=q -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert";
    lab.shell(&format!("{certify}; cp cert first")).await.text();
    edit(&lab.layout.node_file(0), |text| text + "metrics_tls_cert = '../../cert'\nmetrics_tls_key = '../../key'\n");
    lab.start(0);
    lab.client().add("n", 1).await.unwrap();
    let address = format!("127.0.0.1:{}", lab.ports.base + 2);
    let scrapes_with = async |certificate: &str| {
        let ask = format!("openssl s_client -quiet -verify_return_error -CAfile {certificate} -connect {address}");
        let answer = lab.shell(&format!("printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' | {ask}")).await;
        String::from_utf8_lossy(&answer.stdout).contains("quorate_height")
    };
    assert!(scrapes_with("first").await && !lab.metrics(0).contains("quorate_"));
    lab.shell(certify).await.text();
    assert!(!scrapes_with("cert").await);
    kill_process(Pid::from_raw(lab.replicas.pid(0).unwrap() as i32).unwrap(), Signal::HUP).unwrap();
    eventually("it serves the new certificate", async || scrapes_with("cert").await.then_some(())).await;
    assert_eq!(lab.client().add("n", 1).await, Ok(2));
    lab.stop(0);
}

#[tokio::test]
async fn a_gateway_goes_on_after_a_hangup() {
    let lab = Lab::running(1);
    let script = r#"
        coproc { exec quorate gateway --listen 127.0.0.1:0 --json; }
        pid=$COPROC_PID; trap 'kill $pid' EXIT
        read -r line <&"${COPROC[0]}"; port=${line##*127.0.0.1:}
        kill -HUP $pid
        exec 3<>"/dev/tcp/127.0.0.1/${port%%[^0-9]*}"; printf 'GET / HTTP/1.0\r\n\r\n' >&3; head -1 <&3"#;
    assert!(lab.shell(script).await.text().starts_with("HTTP/1"));
}

#[tokio::test]
async fn an_empty_folder_or_a_new_volume_takes_a_first_start_and_a_rejoin() {
    let mut lab = Lab::prepared(4, |_| {});
    lab.shell("mkdir -p empty volume/lost+found used; touch used/x; mv cluster/node-[23] .").await.text();
    let init = |id, data| {
        format!("quorate node init cluster/node-{id} --cluster $QUORATE_CLUSTER --key node-{id}/key.pem --data {data}")
    };
    lab.shell(&init(2, "used")).await.fails(2, &["\"x\"", "never overwritten"]);
    lab.shell(&format!("{}; {}", init(2, "empty"), init(3, "volume"))).await.text();
    lab.start_all();
    lab.client().add("n", 1).await.unwrap();
    lab.serves_as(3, Duty::Voter).await;
    lab.stop(3);
    let inode = fs::metadata(lab.scratch("volume")).unwrap().ino();
    let moved = lab.shell("quorate rejoin cluster/node-3/node.toml --json").await.json()["moved_to"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(lab.scratch(&moved).join("votes").is_dir() && lab.scratch("volume/lost+found").is_dir());
    assert_eq!(fs::metadata(lab.scratch("volume")).unwrap().ino(), inode);
    lab.start(3);
    lab.serves_as(3, Duty::Voter).await;
}

#[tokio::test]
async fn sound_data_that_is_out_of_reach_is_named_as_such_and_tried_again() {
    let mut lab = Lab::running(1);
    lab.client().add("n", 1).await.unwrap();
    lab.stop(0);
    // Without its capabilities, root is bound by modes like anyone.
    let user = if geteuid().is_root() { "setpriv --bounding-set -all --inh-caps -all" } else { "" };
    let mut cases = vec![
        ("mv data away", "may not be mounted", "mv away data"),
        ("mv data away; mkdir data", "may not be mounted", "rmdir data; mv away data"),
        ("chmod -R a-w data", "read-only", "chmod -R u+w data"),
        ("chmod a-w data/state", "read-only", "chmod u+w data/state"),
    ];
    cases.extend(geteuid().is_root().then_some(("chown -R 65534 data", "belongs to user 65534", "chown -R 0 data")));
    for (spoil, cause, mend) in cases {
        let ran =
            lab.shell(&format!("cd cluster/node-0; {spoil}; {user} quorate run --stop-on-stdin-close node.toml")).await;
        ran.fails(1, &[cause]);
        assert!(cause.contains("mounted") || !ran.stderr.contains("rejoin"), "{}", ran.stderr);
        let doctor = lab.shell(&format!("cd cluster/node-0; {user} quorate doctor node.toml")).await;
        assert!(doctor.code == Some(1) && String::from_utf8_lossy(&doctor.stdout).contains(cause));
        lab.shell(&format!("cd cluster/node-0; {mend}")).await.text();
    }
    lab.start(0);
    assert_eq!(lab.client().add("n", 1).await, Ok(2));
}

#[tokio::test]
async fn a_file_that_is_rewritten_keeps_its_owner_and_mode() {
    let lab = Lab::running(1);
    lab.level().await;
    let (file, owner) = (lab.layout.cluster_file(), if geteuid().is_root() { NOBODY } else { geteuid().as_raw() });
    lab.shell("chmod 640 $QUORATE_CLUSTER").await.text();
    chown(&file, Some(owner), None).unwrap();
    lab.as_admin(&["set-mode", "paxos"]).await.text();
    let after = file.metadata().unwrap();
    assert!(fs::read_to_string(&file).unwrap().contains("[[change]]"));
    assert_eq!((after.uid(), after.mode() & 0o777), (owner, 0o640));
}
