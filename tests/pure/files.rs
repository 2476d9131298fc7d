//! Files as people save them. Each gives what the clean one does, or a message that names the cause.

use quorate::config::{Card, SignedProposal};
use quorate::testnet::Scenario;
use quorate::{Cluster, SecretKey};
use quorate_types::testing::key;

const CLUSTER: &str = include_str!("../samples/1/pbft/cluster.toml");
const CARD: &str = include_str!("../samples/1/pbft/replica.card");
const PROPOSAL: &str = include_str!("../samples/1/pbft/proposal.toml");
const RECEIPT: &str = include_str!("../samples/1/pbft/receipt.json");
const EVIDENCE: &str = include_str!("../samples/1/pbft/evidence.json");
const SCENARIO: &str = include_str!("../../deploy/scenarios/crashes.toml");

/// It gives what the file means, in a form that can be compared.
type Reader = fn(&str) -> Result<String, String>;

fn documents() -> [(&'static str, Reader); 6] {
    fn receipt(text: &str) -> Result<String, String> {
        Cluster::parse(CLUSTER)?.verify_receipt(text).map(|it| it.to_json()).map_err(|why| why.to_string())
    }
    fn evidence(text: &str) -> Result<String, String> {
        let epoch_chain = Cluster::parse(CLUSTER)?.epoch_chain().clone();
        quorate::audit::evidence::verify(text, &epoch_chain).map(|(_, proofs)| format!("{proofs:?}"))
    }
    [
        (CLUSTER, |text| Cluster::parse(text).map(|cluster| format!("{:?}", cluster.members().clone()))),
        (CARD, |text| Card::parse(text).map(|card| card.to_toml())),
        (PROPOSAL, |text| SignedProposal::parse(text).map(|signed_proposal| signed_proposal.to_toml())),
        (SCENARIO, |text| Scenario::parse("", text).map(|it| format!("{:?}", (it.events, it.load, it.expect)))),
        (RECEIPT, receipt),
        (EVIDENCE, evidence),
    ]
}

fn read_key(text: &str) -> Result<String, String> {
    SecretKey::from_pem(text).map(|key| key.public().to_string()).map_err(|why| why.to_string())
}

fn resaved(text: &str) -> [String; 6] {
    [
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        format!("\u{feff}{}", text.replace('\n', " \r\n")),
        text.replace('\n', " \t\n"),
        format!("\n\n{}", text.replace('\n', "\n\n")),
        text.trim_end().into(),
    ]
}

fn with_hex(text: &str, change: fn(&str) -> String) -> String {
    let is_hex = |part: &str| part.len() >= 32 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    Vec::from_iter(text.split('"').map(|part| if is_hex(part) { change(part) } else { part.into() })).join("\"")
}

/// Both libraries write a table's keys in alphabetical order, which no file of ours has.
fn reordered(text: &str) -> String {
    let as_json = serde_json::from_str::<serde_json::Value>(text).map(|value| value.to_string());
    as_json.unwrap_or_else(|_| text.parse::<toml::Table>().unwrap().to_string())
}

#[test]
fn line_ends_marks_spaces_order_and_case_change_nothing() {
    for (clean, read) in documents() {
        let meaning = read(clean).unwrap();
        let edited = [reordered(clean), with_hex(clean, str::to_uppercase), with_hex(clean, |hex| format!(" {hex} "))];
        resaved(clean)
            .into_iter()
            .chain(edited)
            .for_each(|text| assert_eq!(read(&text), Ok(meaning.clone()), "{text}"));
    }
    let (pem, public) = (key("client", 0).to_pem(), key("client", 0).public().to_string());
    let described = [format!("{pem}ED25519 Private-Key:\npriv:\n  00\n"), format!("Bag Attributes\n{pem}")];
    resaved(&pem).into_iter().chain(described).for_each(|text| assert_eq!(read_key(&text), Ok(public.clone())));
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause_and_no_secret_is_quoted() {
    let (pem, token) = (key("client", 0).to_pem(), "6897a1b2c3d4e5f60718293a4b5c6d7e8f");
    let secrets = [token, pem.lines().nth(1).unwrap()];
    let refuses = |read: Reader, text: &str, cause: &str| {
        let message = read(text).unwrap_err();
        assert!(message.contains(cause) && secrets.iter().all(|secret| !message.contains(&secret[..4])), "{message}");
    };
    for (clean, read) in documents() {
        let is_json = clean.starts_with('{');
        let later = if is_json { r#"{"format": 2, "shiny": 1}"# } else { "format = 2\nshiny = 1" };
        let other = if is_json { r#"{"kind": "letter"}"# } else { "kind = 'letter'" };
        let extra = if is_json { clean.replacen('{', r#"{"shiny": 1,"#, 1) } else { format!("shiny = 1\n{clean}") };
        refuses(read, " \r\n", "it is empty");
        refuses(read, later, "it is in format 2");
        refuses(read, other, "its kind is \"letter\"");
        refuses(read, &extra, "shiny");
        refuses(read, &clean.replace(' ', "\u{a0}"), "no-break space");
        refuses(read, &clean.replace('"', "\u{201d}"), "curly quote");
        refuses(read, &pem.replace('\n', " "), "it is a private key");
        refuses(read, token, if is_json { "not a JSON object" } else { "not TOML" });
    }
    refuses(read_key, "", "it is empty");
    refuses(read_key, CARD, "lacks the line -----BEGIN PRIVATE KEY-----");
    refuses(read_key, &pem.replace(' ', "\u{a0}"), "no-break space");
    refuses(read_key, &pem.repeat(2), "more than one key");
}
