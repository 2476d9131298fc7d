//! Getting receipts, and what `verify` makes of them.

use quorate::{Error, Operation};
use quorate_types::membership::Mode;
use serde_json::{Value, json};

use crate::lab::{Lab, edit};
use crate::liars::with_liar;

/// Every way to change, drop or add one field or item.
fn alterations(value: &Value) -> Vec<Value> {
    let replacing = |place: &dyn Fn(&mut Value) -> &mut Value| {
        let mut whole = value.clone();
        Vec::from_iter(alterations(place(&mut whole)).into_iter().map(|part| {
            *place(&mut whole) = part;
            whole.clone()
        }))
    };
    match value {
        Value::Bool(flag) => vec![json!(!flag)],
        Value::Number(number) => vec![json!(number.as_u64().unwrap() + 1)],
        Value::String(text) => vec![json!(format!("{}{}", &text[..text.len() - 1], u8::from(text.ends_with('0'))))],
        Value::Array(items) => {
            let resized = items
                .first()
                .into_iter()
                .flat_map(|first| [json!(items[1..]), json!([&items[..], std::slice::from_ref(first)].concat())]);
            (0..items.len()).flat_map(|index| replacing(&|whole| &mut whole[index])).chain(resized).collect()
        }
        Value::Object(fields) => {
            let without = |name: &String| fields.clone().into_iter().filter(|(other, _)| other != name).collect();
            let annotated = fields.clone().into_iter().chain([("note".into(), json!("paid in full"))]).collect();
            let each =
                fields.keys().flat_map(|name| replacing(&|whole| &mut whole[name]).into_iter().chain([without(name)]));
            each.chain([annotated]).collect()
        }
        Value::Null => unreachable!(),
    }
}

#[tokio::test]
async fn no_receipt_with_one_field_altered_verifies() {
    let lab = Lab::running(4);
    let (client, archive, cluster) = (lab.client(), lab.archive(), lab.cluster());
    let (sum, refusal) = tokio::join!(client.prove(Operation::add("n", 7)), client.prove(Operation::account("nobody")));
    let (sum, refusal) = (sum.unwrap(), refusal.unwrap());
    assert!(sum.result == Ok(7) && matches!(refusal.result, Err(Error::Rejected(_))));
    let packed = tokio::join!(client.put("a", "1"), client.run(Operation::add("n", 1))).1.unwrap();
    let head = client.append("later").await.unwrap();
    let anchored = archive.receipt_from(packed.request, head).await.unwrap();
    assert!(anchored.to_json().contains("anchor"));
    for receipt in [sum.receipt, refusal.receipt, anchored] {
        let sound: Value = serde_json::from_str(&receipt.to_json()).unwrap();
        assert_eq!(cluster.verify_receipt(&sound.to_string()).unwrap().request(), receipt.request());
        let altered = alterations(&sound);
        assert!(altered.len() > 50);
        altered.iter().for_each(|altered| assert!(cluster.verify_receipt(&altered.to_string()).is_err(), "{altered}"));
    }
}

#[tokio::test]
async fn verify_says_what_happened_who_signed_and_what_that_rests_on_or_why_not() {
    for (mode, trust) in [(Mode::Pbft, "at most 1 of its 4 voters lying"), (Mode::Paxos, "no replica lying")] {
        let mut lab = Lab::surviving(1, mode).started();
        let file = lab.file("receipt.json");
        lab.cli(&["kv", "put", "colour", "green", "--receipt", &lab.file("nowhere/r.json")])
            .await
            .fails(2, &["nowhere"]);
        lab.cli(&["kv", "get", "colour"]).await.fails(1, &["no such key"]);
        lab.cli(&["kv", "get", "k", "--receipt", lab.layout.client_key().to_str().unwrap()])
            .await
            .fails(2, &["not overwritten"]);
        lab.cli(&["kv", "put", "colour", "green", "--receipt", &file]).await.text();
        lab.replicas.shut_down();

        edit(file.as_ref(), |text| format!("\u{feff}{}", text.replace('\n', " \r\n")));
        let verdict = lab.cli(&["verify", &file]).await;
        for words in ["Verified", "\"colour\"", "\"green\"", "signed by", "replica ", trust] {
            assert!(verdict.text().contains(words), "no {words:?} in {}", verdict.text());
        }
        Lab::surviving(1, mode).cli(&["verify", &file]).await.fails(1, &["another cluster"]);
        edit(file.as_ref(), |text| {
            let mut receipt: Value = serde_json::from_str(&text[3..]).unwrap();
            receipt["signatures"].as_array_mut().unwrap().pop();
            receipt.to_string()
        });
        lab.cli(&["verify", &file]).await.fails(1, &["too few signers"]);
    }
}

#[tokio::test]
async fn a_receipt_is_had_again_past_a_liar_and_a_restart_and_from_any_later_header() {
    let mut lab = with_liar(1, "lie");
    let client = lab.client();
    client.append("before").await.unwrap();
    let reply = client.run(Operation::add("n", 5)).await.unwrap();
    let (id, file, mut head) = (reply.request.to_string(), lab.file("again.json"), 0);
    for _ in 0..9 {
        head = client.append("after").await.unwrap();
    }
    for id in [0, 2, 3] {
        lab.kill(id);
        lab.start(id);
    }
    lab.cli(&["request", &id, "--receipt", &file]).await.text();
    assert_eq!(lab.cli(&["verify", &file, "--json"]).await.json()["height"], reply.height);
    for anchor in reply.height..=head {
        lab.cli(&["request", &id, "--receipt", &file, "--from-header", &anchor.to_string()]).await.text();
        assert_eq!(lab.cli(&["verify", &file, "--json"]).await.json()["signed_height"], anchor);
    }
    for anchor in [reply.height - 1, head + 100] {
        assert_eq!(lab.archive().receipt_from(reply.request, anchor).await.err(), Some(Error::NoSuchHeader(anchor)));
    }
    lab.cli(&["request", &"0".repeat(80), "--receipt", &file]).await.fails(1, &["no replica has that request"]);
}

#[tokio::test]
async fn an_idempotency_key_holds_across_clients_and_its_retry_has_a_receipt() {
    let lab = Lab::running(4);
    let once = || Operation::add("n", 1).with_idempotency_key("order 7");
    let (client, other) = (lab.client(), lab.client());
    let (first, twin) = tokio::join!(client.run(once()), client.run(once()));
    let retry = other.prove(once()).await.unwrap();
    assert_eq!((twin.unwrap().result, retry.result, retry.receipt.height()), (1, Ok(1), first.unwrap().height));
    lab.cluster().verify_receipt(&retry.receipt.to_json()).unwrap();
    assert_eq!(lab.admin().run(once()).await.unwrap().result, 2);
}
