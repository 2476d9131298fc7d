//! WebAssembly modules on real replicas.

use quorate::{Client, Operation};
use quorate_types::Height;
use quorate_types::crypto::Digest;
use quorate_types::limits::MAX_MODULE_BYTES;
use quorate_types::membership::Mode;

use crate::lab::{Lab, edit, eventually, offline};

fn tally(step: u64) -> Vec<u8> {
    wat::parse_str(include_str!("../modules/tally.wat").replace("STEP", &step.to_string())).unwrap()
}

fn saved(lab: &Lab, name: &str, bytes: &[u8]) -> String {
    std::fs::write(lab.scratch(name), bytes).unwrap();
    lab.file(name)
}

async fn total(client: &Client) -> u64 {
    let reply = client.run(Operation::call("tally".parse().unwrap(), "")).await.unwrap();
    u64::from_le_bytes(reply.result.try_into().unwrap())
}

#[tokio::test]
async fn a_replica_that_joins_by_snapshot_and_an_audit_agree_across_an_upgrade() {
    let mut lab = Lab::surviving(1, Mode::Pbft).started();
    let (client, first, second) = (lab.client(), saved(&lab, "1.wasm", &tally(1)), saved(&lab, "2.wasm", &tally(100)));
    lab.kill(2);
    let deployed = lab.as_admin(&["deploy", "tally", &first, "--json"]).await.json();
    assert_eq!(deployed["digest"], Digest::sha256(&tally(1)).to_string());
    assert_eq!([total(&client).await, total(&client).await], [1, 2]);
    lab.as_admin(&["deploy", "tally", &second]).await.text();
    assert_eq!(total(&client).await, 104);

    lab.cli(&["export", &lab.file("chain")]).await.text();
    assert_eq!(lab.cli(&["audit", &lab.file("chain"), "--json"]).await.json()["replayed"], true);

    let upgraded = Height(client.append("").await.unwrap());
    for id in [0, 1, 3] {
        lab.stop(id);
        edit(&lab.layout.node_file(id), |text| text + "retain_blocks = 2\n");
        lab.start(id);
    }
    eventually("the blocks are pruned", async || {
        client.append("").await.unwrap();
        lab.statuses().await.into_values().filter(|its| its.first_block > upgraded).nth(2)
    })
    .await;
    lab.start(2);
    lab.logs(2, "installed snapshot").await;
    // From here on nothing is ordered without the newcomer, and its headers cover its results.
    lab.kill(1);
    assert_eq!([total(&client).await, total(&client).await], [204, 304]);
    lab.level().await;
}

#[tokio::test]
async fn a_module_of_the_largest_size_is_deployed_and_a_larger_one_is_not() {
    let (lab, mut file) = (Lab::surviving(1, Mode::Paxos).started(), tally(7));
    let length = MAX_MODULE_BYTES - file.len() - 5;
    file.extend([
        0,
        length as u8 | 0x80,
        (length >> 7) as u8 | 0x80,
        (length >> 14) as u8 | 0x80,
        (length >> 21) as u8,
    ]);
    file.resize(MAX_MODULE_BYTES + 1, 0);
    lab.as_admin(&["deploy", "tally", &saved(&lab, "huge.wasm", &file)]).await.fails(2, &["limit of 16 MiB"]);
    lab.as_admin(&["deploy", "tally", &saved(&lab, "large.wasm", &file[..MAX_MODULE_BYTES])]).await.text();
    assert_eq!(total(&lab.client()).await, 7);
}

#[tokio::test]
async fn commands_go_by_a_modules_name_and_say_what_to_do_about_a_refusal() {
    let lab = Lab::surviving(0, Mode::Pbft).started();
    let hostile = saved(&lab, "hostile.wasm", &wat::parse_str(include_str!("../modules/hostile.wat")).unwrap());
    lab.cli(&["call", "hostile", "kind"]).await.fails(1, &["no module hostile", "module list"]);
    lab.cli(&["call", "Hostile", "kind"]).await.fails(2, &["a-z"]);
    lab.cli(&["admin", "deploy", "hostile", &hostile]).await.fails(1, &["only an admin"]);
    lab.as_admin(&["deploy", "hostile", &saved(&lab, "text.wasm", b"(module)")]).await.fails(1, &["binary format"]);
    lab.as_admin(&["deploy", "hostile", &hostile]).await.text();
    lab.as_admin(&["deploy", "hostile", &hostile]).await.fails(1, &["already"]);

    lab.cli(&["call", "hostile", "kind", "--read"]).await.fails(1, &["must be ordered"]);
    lab.cli(&["call", "hostile", "loop", "--read"]).await.fails(1, &["out of fuel"]);
    lab.cli(&["call", "hostile", "loop", "--receipt", &lab.file("receipt")])
        .await
        .fails(1, &["out of fuel", "module run"]);
    let proved = lab.cli(&["verify", &lab.file("receipt")]).await;
    assert!(
        proved.text().contains("run \"loop\" in module hostile") && proved.text().contains("REFUSED"),
        "{}",
        proved.text()
    );

    offline(&["keygen", &lab.file("guest.pem")]).await.text();
    let granted = lab.as_admin(&["grant", &lab.file("guest.card"), "--write", "hostile"]).await;
    assert!(granted.text().contains("read and write module hostile"), "{}", granted.text());
    lab.cli(&["call", "hostile", "kind", "--key", &lab.file("guest.pem")]).await.text();

    lab.as_admin(&["disable", "hostile"]).await.text();
    lab.cli(&["call", "hostile", "kind"]).await.fails(1, &["disabled", "admin deploy"]);
    assert!(lab.cli(&["module", "list", "--json"]).await.json()["modules"][0]["digest"].is_null());
}

#[tokio::test]
async fn the_simulator_deploys_and_calls_a_module_and_repeats_itself() {
    let lab = Lab::surviving(0, Mode::Pbft);
    let hostile = saved(&lab, "hostile.wasm", &wat::parse_str(include_str!("../modules/hostile.wat")).unwrap());
    let arguments =
        ["sim", "--json", "--seeds", "1..5", "--module", &hostile, "--operation", "kind", "--operation", "table"];
    let report = offline(&arguments).await.json();
    let marks = ["module deployed", "module's operation accepted", "module's operation refused"];
    assert!(marks.iter().all(|mark| report["marks"][mark].as_u64() >= Some(4)), "{report}");
    assert_eq!(offline(&[&arguments[..], &["--threads", "1"]].concat()).await.json(), report);
}

#[tokio::test]
async fn a_script_runs_alike_however_it_was_saved_and_a_wrong_step_is_named() {
    let lab = Lab::surviving(0, Mode::Pbft);
    let file = saved(&lab, "tally.wasm", &tally(65));
    let run = async |script: &str| {
        offline(&["module", "run", &file, "--json", "--script", &saved(&lab, "steps", script.as_bytes())]).await
    };
    let clean = run(":open a EUR 5\n:balance a\nadd\n").await.json();
    assert_eq!((&clean["steps"][2]["result"], &clean["steps"][3]["result"]), (&"5".into(), &"A\0\0\0\0\0\0\0".into()));
    assert_eq!(run("\u{feff}# Steps\r\n:open a EUR 5 \r\n\r\n\t:balance a\r\nadd").await.json(), clean);
    run(":open a EUR").await.fails(2, &[":open a EUR", "--help"]);
    run(":open \u{201c}a b\u{201d} EUR 5").await.fails(2, &["curly quote"]);
}
