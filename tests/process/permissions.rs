//! `admin`, and what a key meets before and after it.

use quorate::{Error, Operation, Permit};
use quorate_types::membership::Mode;

use crate::lab::{Lab, Ran};

async fn cli_as(lab: &Lab, key: &str, arguments: &[&str]) -> Ran {
    lab.cli(&[arguments, &["--key", key]].concat()).await
}

#[tokio::test]
async fn a_key_does_nothing_until_it_is_granted_and_then_only_that() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let lab = Lab::surviving(1, mode).started();
        let (key, admin, receipt) = (lab.file("new.pem"), lab.file("cluster/admin.pem"), lab.file("receipt.json"));
        let public = crate::lab::finish(crate::lab::quorate(&["keygen", &key])).await.text().trim().to_owned();
        let secret =
            lab.cli(&["kv", "put", "k", "secret", "--json"]).await.json()["request"].as_str().unwrap().to_owned();
        let (get, put, export) = (["kv", "get", "k"], ["kv", "put", "k", "v"], ["export", &lab.file("chain")]);
        let (follow, prove) = (["log", "follow", "--from", "1000"], ["request", &secret, "--receipt", &receipt]);
        let height = lab.level().await.height;
        for command in [&get[..], &put, &follow, &export, &prove, &["status"]] {
            cli_as(&lab, &key, command).await.fails(1, &["may not use the cluster"]);
        }
        assert_eq!(lab.level().await.height, height);

        let grant = ["admin", "grant", &public, "--read", "kv"];
        lab.cli(&grant).await.fails(1, &["only an admin"]);
        assert!(cli_as(&lab, &admin, &grant).await.text().contains("From block"));
        assert_eq!(cli_as(&lab, &key, &get).await.text(), "secret\n");
        lab.level().await;
        for command in [&put[..], &["ledger", "balance", "a"], &follow, &export, &prove, &["request", &secret]] {
            cli_as(&lab, &key, command).await.fails(1, &["permission"]);
        }
        assert!(cli_as(&lab, &admin, &["admin", "keys"]).await.text().contains(&format!("{public} may read kv")));

        cli_as(&lab, &admin, &["admin", "revoke", &public]).await.text();
        lab.level().await;
        cli_as(&lab, &key, &get).await.fails(1, &["may not use the cluster"]);
    }
}

#[tokio::test]
async fn revocation_ends_an_open_stream_before_the_next_block() {
    let ends =
        [(vec![Permit::Blocks], Error::Forbidden), (vec![Permit::Blocks, Permit::Read(None)], Error::UnknownKey)];
    for (permits, end) in ends {
        let lab = Lab::running(4);
        let (admin, mut follower) = (lab.admin(), lab.archive().follow(1));
        let seen = admin.append("public").await.unwrap();
        assert_eq!(follower.next().await.unwrap().height(), seen);
        let revoked = admin.run(Operation::revoke(lab.key().public(), permits)).await.unwrap().height;
        admin.append("private").await.unwrap();
        let error = loop {
            match follower.next().await {
                Ok(block) => assert!(block.height() < revoked),
                Err(error) => break error,
            }
        };
        // A replica may say no to a query just before it closes the connection.
        assert!(error == end || error == Error::Forbidden, "{error}");
    }
}
