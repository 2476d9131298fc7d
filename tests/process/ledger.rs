//! The `ledger` commands.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::lab::{Lab, eventually};

const NASTY: &str = "<b>\u{1b}[2J\n";

/// Alice has 100 euros, and the client's key owns every account but the mint.
pub async fn bank() -> Lab {
    let lab = Lab::running(4);
    let admin = lab.layout.admin_key().to_str().unwrap().to_owned();
    lab.cli(&["ledger", "open", "mint", "--asset", "EUR", "--overdraft", "--key", &admin]).await.text();
    for (name, asset) in [("alice", "EUR"), (NASTY, "EUR"), ("gold", "XAU")] {
        lab.cli(&["ledger", "open", name, "--asset", asset]).await.text();
    }
    lab.cli(&["ledger", "transfer", "mint", "alice", "100", "--id", "issue", "--key", &admin]).await.text();
    lab
}

#[tokio::test]
async fn each_bad_transfer_names_its_cause_and_moves_nothing() {
    let lab = bank().await;
    let mistakes = [
        (["alice", "mint", "101"], 1, "no overdraft"),
        (["alice", "nobody", "1"], 1, "no account \"nobody\""),
        (["alice", "gold", "1"], 1, "assets differ"),
        (["mint", "alice", "1"], 1, "only its owner"),
        (["alice", "mint", "0"], 1, "zero"),
        (["alice", "mint", "-1"], 1, "negative"),
        (["alice", "mint", "1.5"], 2, "no fraction"),
        (["alice", "mint", "170141183460469231731687303715884105728"], 2, "128 bits"),
    ];
    for ([from, to, amount], code, cause) in mistakes {
        lab.cli(&["ledger", "transfer", from, to, amount, "--id", cause]).await.fails(code, &[cause]);
    }
    let refused = lab.cli(&["ledger", "open", "press", "--asset", "EUR", "--overdraft", "--json"]).await;
    assert_eq!((refused.code, &refused.json()["code"]), (Some(1), &json!("permission_denied")));
    assert_eq!(lab.cli(&["ledger", "balance", "alice"]).await.text(), "100\n");
}

#[tokio::test]
async fn transfers_holds_and_history_work_and_names_stay_text() {
    let lab = bank().await;
    let receipt = lab.file("paid.json");
    let pay =
        ["ledger", "transfer", "alice", NASTY, "30", "--leg", NASTY, "mint", "10", "--id", NASTY, "--memo", NASTY];
    let first = lab.cli(&[&pay[..], &["--json", "--receipt", &receipt]].concat()).await.json();
    let again = lab.cli(&[&pay[..], &["--json"]].concat()).await.json();
    assert_eq!((&again["status"], &again["height"]), (&json!("posted"), &first["height"]));
    lab.cli(&["ledger", "transfer", "alice", "mint", "1", "--id", NASTY]).await.fails(1, &["other contents"]);

    for (id, length) in [("paid", "1h"), ("dropped", "1h"), ("lapsed", "1ms")] {
        lab.cli(&["ledger", "hold", "alice", "mint", "5", "--id", id, "--for", length]).await.text();
    }
    assert!(lab.cli(&["ledger", "post", "paid"]).await.text().contains("posted"));
    assert!(lab.cli(&["ledger", "void", "dropped"]).await.text().contains("voided"));
    eventually("the hold expires", async || {
        lab.cli(&["ledger", "show", "lapsed"]).await.text().contains("expired").then_some(())
    })
    .await;
    let account = lab.cli(&["ledger", "balance", "alice", "--json"]).await.json();
    assert_eq!((&account["balance"], &account["held"]), (&json!("65"), &json!("0")));

    let page = lab.cli(&["ledger", "history", "alice", "--limit", "1", "--json"]).await.json();
    let rest = lab.cli(&["ledger", "history", "alice", "--from", page["next"].as_str().unwrap()]).await;
    assert_eq!(rest.text().lines().count(), 2);
    let height = first["height"].to_string();
    let follow = lab.cli(&["log", "follow", "--from", &height, "--to", &height]).await;
    let refusal = lab.cli(&["ledger", "open", NASTY, "--asset", "EUR"]).await.stderr;
    for shown in [rest.text(), follow.text(), lab.cli(&["verify", &receipt]).await.text(), &refusal] {
        assert!(shown.contains("<b>\\u{1b}[2J\\n") && !shown.contains('\u{1b}'), "{shown}");
    }
}

#[tokio::test]
async fn the_transfer_workload_needs_an_admin_and_conserves_money() {
    let lab = Lab::running(4);
    let bench = ["bench", "--workload", "transfer", "--keys", "3", "--clients", "1", "--duration", "1s", "--json"];
    lab.cli(&bench).await.fails(1, &["needs an admin's key"]);
    let report =
        lab.cli(&[&bench[..], &["--hot", "--key", lab.layout.admin_key().to_str().unwrap()]].concat()).await.json();
    assert_eq!(report["errors"], 0);
    // Calls made together share a request, so they see one state.
    let client = lab.client();
    let read = |number| client.run(quorate::Operation::account(format!("bench/{number:010}")));
    let balances = futures_util::future::try_join_all((0..3).map(read)).await.unwrap();
    assert_eq!(balances.iter().map(|reply| reply.result.balance).sum::<i128>(), 0);
    assert!(balances[0].result.balance >= report["operations"].as_i64().unwrap().into());
}

#[tokio::test]
async fn reads_write_no_block_and_an_idle_cluster_tells_both_sides_of_an_expiry() {
    let lab = bank().await;
    let script = r#"quorate keygen shop.pem; quorate admin grant shop.card --write ledger --key cluster/admin.pem
        quorate ledger open shop --asset EUR --key shop.pem
        quorate ledger hold alice shop 5 --id long --for 1h"#;
    lab.shell(script).await.text();
    // A read that is answered slowly gets ordered, so a busy machine may need another round.
    eventually("ten reads make no block", async || {
        let before = lab.level().await.head;
        lab.shell("for _ in {1..5}; do quorate ledger balance alice; quorate ledger show long; done").await.text();
        (lab.level().await.head == before).then_some(())
    })
    .await;

    let brief =
        lab.cli(&["ledger", "hold", "alice", "shop", "7", "--id", "brief", "--for", "300ms", "--json"]).await.json();
    let mut follow = lab.command(&["ledger", "events", "--follow", "--json", "--key", &lab.file("shop.pem")]);
    let mut follower = follow.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(follower.stdout.take().unwrap()).lines().take(4);
    let events = Vec::from_iter(lines.map(|line| serde_json::from_str::<serde_json::Value>(&line.unwrap()).unwrap()));
    follower.kill().and_then(|()| follower.wait()).unwrap();
    let told = Vec::from_iter(events.iter().map(|event| json!([event["number"], event["kind"]])));
    assert_eq!(json!(told), json!([[1, "opened"], [2, "held"], [3, "held"], [4, "expired"]]));
    assert_eq!(events[3]["ref"], brief["ref"]);
    assert_eq!(lab.cli(&["ledger", "balance", "alice", "--json"]).await.json()["held"], "5");
}

#[tokio::test]
async fn exported_text_cannot_become_a_formula() {
    let lab = bank().await;
    lab.cli(&["ledger", "open", "@sum", "--asset", "EUR"]).await.text();
    lab.cli(&["ledger", "transfer", "alice", "@sum", "30", "--id", "+1", "--memo", " =A1;-2,\"x\""]).await.text();
    let statement = lab.cli(&["ledger", "statement", "alice", "--csv"]).await;
    let last = statement.text().lines().last().unwrap();
    assert!(last.ends_with(",'+1,alice,'@sum,-30,70,\"' =A1;'-2,\"\"x\"\"\""), "{last}");
    lab.cli(&["ledger", "trial-balance", "--height", "9999"]).await.fails(1, &["no block 9999"]);
    let balances = lab.cli(&["ledger", "trial-balance", "--csv"]).await;
    assert!(["\n'@sum,EUR,0,30,30\n", "\n,EUR,100,100,0\n"].iter().all(|row| balances.text().contains(row)));
}

#[tokio::test]
async fn a_party_changes_its_own_keys_and_reads_its_records_back_with_no_right_to_blocks() {
    let lab = Lab::running(4);
    let script = r#"for name in first second third; do quorate keygen $name.pem >/dev/null; done
        quorate admin grant first.card --write log --key cluster/admin.pem >/dev/null
        quorate log append theirs >/dev/null
        export QUORATE_KEY=first.pem
        quorate log append one --json | grep -o '"number":[0-9]*'
        quorate party add-key "$(quorate party consent first.card --key second.pem)" >/dev/null
        quorate party replace-key first.card third.pem >/dev/null
        quorate log append never 2>/dev/null && exit 9
        export QUORATE_KEY=second.pem
        quorate party set-threshold 2 >/dev/null
        quorate log append two --json 2>/dev/null | grep -o awaiting_approval && exit 9
        quorate log append two --json --key third.pem | grep -o '"number":[0-9]*'
        quorate log read 1; quorate log records"#;
    let printed = ["\"number\":1", "awaiting_approval", "\"number\":2", "one", "1. \"one\"", "2. \"two\""];
    assert_eq!(Vec::from_iter(lab.shell(script).await.text().lines()), printed);
    lab.cli(&["log", "read", "2"]).await.fails(1, &["no record 2"]);
}
