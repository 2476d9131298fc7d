//! The `ledger` commands.

use serde_json::json;

use crate::lab::{Lab, eventually};

const NASTY: &str = "<b>\u{1b}[2J\n";

/// Alice has 100 euros, and the client's key owns every account but the mint.
async fn bank() -> Lab {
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
        (["alice", "mint", "9223372036854775808"], 2, "64 bits"),
    ];
    for ([from, to, amount], code, cause) in mistakes {
        lab.cli(&["ledger", "transfer", from, to, amount, "--id", "1"]).await.fails(code, &[cause]);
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
    assert_eq!(balances.iter().map(|reply| reply.result.balance).sum::<i64>(), 0);
    assert!(balances[0].result.balance >= report["operations"].as_i64().unwrap());
}
