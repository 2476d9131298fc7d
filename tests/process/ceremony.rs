//! Setting a cluster up from cards, and what `doctor` says of a host.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use quorate_types::Duty;

use crate::lab::{Lab, Ran, edit, finish, offline};

/// Ports, and an empty folder for the cluster.
pub fn vacant(voters: u16) -> Lab {
    let lab = Lab::prepared(voters, |_| {});
    fs::remove_dir_all(&lab.layout.0).unwrap();
    fs::create_dir(&lab.layout.0).unwrap();
    lab
}

fn text(path: std::path::PathBuf) -> String {
    path.to_str().unwrap().into()
}

/// Returns the replicas' cards. The first key is OpenSSL's.
pub async fn make_cards(lab: &Lab) -> Vec<String> {
    let mut openssl = Command::new("openssl");
    openssl.args(["genpkey", "-algorithm", "ed25519", "-out", &lab.file("0.pem")]);
    finish(openssl).await.text();
    for id in 0..lab.size {
        let (command, key) = (if id == 0 { "card" } else { "keygen" }, lab.file(&format!("{id}.pem")));
        offline(&[command, &key, "--peers", &lab.peer_address(id)]).await.text();
    }
    for key in [lab.layout.admin_key(), lab.layout.client_key()] {
        offline(&["keygen", &text(key)]).await.text();
    }
    (0..lab.size).map(|id| lab.file(&format!("{id}.card"))).collect()
}

pub async fn genesis(lab: &Lab, cards: &[String], more: &[&str]) -> Ran {
    let [file, admin, client] = ["cluster.toml", "admin.card", "client.card"].map(|name| text(lab.layout.0.join(name)));
    let start = ["genesis", &file, "--json", "--admin", &admin, "--client", &client, "--replica"];
    offline(&[&start[..], &Vec::from_iter(cards.iter().map(String::as_str)), more].concat()).await
}

pub async fn node_init(lab: &Lab, id: u16, more: &[&str]) -> Ran {
    let (folder, cluster, key) =
        (text(lab.layout.node(id)), text(lab.layout.cluster_file()), lab.file(&format!("{id}.pem")));
    offline(&[&["node", "init", &folder, "--cluster", &cluster, "--key", &key], more].concat()).await
}

async fn doctor(lab: &Lab, check: &str) -> serde_json::Value {
    let report = offline(&["doctor", &lab.node_file(0), "--json"]).await.json();
    report["checks"].as_array().unwrap().iter().find(|each| each["check"] == check).unwrap().clone()
}

#[tokio::test]
async fn four_parties_found_a_cluster_from_cards_and_doctor_says_what_to_mend() {
    let mut lab = vacant(4);
    let cards = make_cards(&lab).await;
    let made = genesis(&lab, &cards, &[]).await.json();
    let fingerprint = made["fingerprint"].as_str().unwrap();
    assert!(lab.cli(&["fingerprint"]).await.text().contains(fingerprint));
    node_init(&lab, 0, &["--fingerprint", &"0".repeat(64)]).await.fails(2, &["not the one given"]);
    assert!(!lab.layout.node(0).exists());
    for id in 0..4 {
        node_init(&lab, id, &["--fingerprint", fingerprint]).await.text();
    }
    node_init(&lab, 0, &[]).await.fails(2, &["never overwritten", "rejoin"]);

    (0..3).for_each(|id| lab.start(id));
    assert_eq!(lab.client().add("n", 1).await, Ok(1));
    // A replica counts a peer from its first heartbeat, which may come after its first vote.
    for id in 0..3 {
        lab.serves_as(id, Duty::Voter).await;
    }
    assert!(lab.cli(&["status"]).await.text().contains("survives no more faults"));
    let absent = doctor(&lab, "replica 3").await;
    assert!(absent["verdict"] == "fail" && absent["mend"].as_str().unwrap().contains("UDP"), "{absent}");
    lab.start(3);
    lab.level().await;
    assert_eq!(doctor(&lab, "replica 3").await["verdict"], "ok");

    fs::set_permissions(lab.file("0.pem"), fs::Permissions::from_mode(0o644)).unwrap();
    edit(&lab.layout.node_file(0), |text| text + "min_free_mib = 4000000000\n");
    assert!(doctor(&lab, "key").await["mend"].as_str().unwrap().starts_with("chmod 600"));
    assert_eq!(doctor(&lab, "free space").await["verdict"], "fail");
}

#[tokio::test]
async fn a_genesis_with_a_repeated_weak_or_private_key_is_refused_and_nothing_is_overwritten() {
    let lab = vacant(2);
    let cards = make_cards(&lab).await;
    let (key, weak) = (fs::read(lab.file("1.pem")).unwrap(), lab.file("weak.card"));
    fs::write(
        &weak,
        format!("kind = 'card'\nformat = 1\nkey = '01{}'\npeers = 'a:1'\nclients = 'a:2'", "0".repeat(62)),
    )
    .unwrap();
    let cases = [(cards[0].clone(), "given twice"), (weak, "small-order"), (lab.file("1.pem"), "private key")];
    for (second, cause) in cases {
        genesis(&lab, &[cards[0].clone(), second], &[]).await.fails(2, &[cause]);
    }
    genesis(&lab, &cards, &["--threshold", "2"]).await.fails(2, &["threshold"]);
    assert!(!lab.layout.cluster_file().exists());
    genesis(&lab, &cards, &[]).await.text();
    genesis(&lab, &cards, &[]).await.fails(2, &["never overwritten"]);
    offline(&["keygen", &lab.file("1.pem")]).await.fails(2, &["never overwritten"]);
    assert_eq!(fs::read(lab.file("1.pem")).unwrap(), key);
}

#[tokio::test]
async fn paths_with_spaces_and_any_letters_work_and_are_printed_so_that_a_shell_reads_them_back() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let scratch = tempfile::tempdir().unwrap();
    let shell = async |line: &str, name: &[u8]| {
        let mut command = std::process::Command::new("bash");
        let script = format!("set -e; quorate() {{ \"$PROGRAM\" \"$@\"; }}; {line}");
        command.args(["-c", &script]).env("PROGRAM", crate::lab::PROGRAM).env("D", OsStr::from_bytes(name));
        command.current_dir(&scratch);
        crate::lab::finish(command).await
    };
    let found = r#"mkdir "$D"; quorate keygen "$D/k.pem" --peers 127.0.0.1:1; quorate keygen "$D/a.pem"
        quorate genesis "$D/c.toml" --replica "$D/k.card" --admin "$D/a.card""#;
    for name in ["a b".as_bytes(), "l'été $HOME 東".as_bytes(), b"caf\xe9"] {
        shell(found, name).await.text();
        let prepared = shell(r#"quorate node init "$D" --cluster "$D/c.toml" --key "$D/k.pem""#, name).await;
        let advised = prepared.text().lines().last().unwrap().replace("Next: quorate doctor", "test -f");
        shell(&advised, name).await.text();
    }
    let elsewhere = shell(r#"quorate node init n --cluster "$D/c.toml" --key "$D/k.pem""#, b"caf\xe9").await;
    elsewhere.fails(2, &["not UTF-8"]);
    assert!(!scratch.path().join("n").exists());
}
