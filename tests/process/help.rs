//! What every command owes its user: an example, advice with an error, and good manners in a pipe.

use std::io::{PipeWriter, Write};
use std::process::Command;

use quorate::cli::subcommands_of;

use crate::lab::{Lab, Ran, finish, offline, quorate};

fn help(path: &[String], flag: &str) -> String {
    Ran::from(quorate(&[]).args(path).arg(flag).output().unwrap()).text().into()
}

fn section<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    let lines = help.lines().skip_while(|line| *line != heading).skip(1);
    lines.map_while(|line| line.strip_prefix("  ")).filter(|line| !line.starts_with(' ')).collect()
}

/// Every visible command under `path` that has no subcommands.
fn leaves(path: Vec<String>) -> Vec<Vec<String>> {
    let help = help(&path, "--help");
    let names = section(&help, "Commands:").into_iter().filter_map(|line| line.split(' ').next());
    let inner = names.filter(|name| *name != "help").flat_map(|name| leaves([&path[..], &[name.to_owned()]].concat()));
    let inner = Vec::from_iter(inner);
    if inner.is_empty() { vec![path] } else { inner }
}

/// A command line with no quoting, in the lab's scratch folder, and with a terminal's `TERM`.
fn command(lab: &Lab, line: &str) -> Command {
    let mut command = quorate(&Vec::from_iter(line.split(' ')));
    command.current_dir(lab.scratch("")).env("TERM", "xterm").env("QUORATE_LOG", "error");
    command.env("QUORATE_CLUSTER", lab.layout.cluster_file()).env("QUORATE_KEY", lab.layout.client_key());
    command
}

fn closed_pipe() -> PipeWriter {
    let (_, mut writer) = std::io::pipe().unwrap();
    // Another test's child may hold the reading end until it calls exec.
    while writer.write_all(b"x").is_ok() {}
    writer
}

#[test]
fn every_command_has_an_example_that_parses_in_its_help_and_its_man_page() {
    let (leaves, pages) = (leaves(Vec::new()), tempfile::tempdir().unwrap());
    assert!(leaves.iter().any(|path| path.join(" ") == "admin propose grant"), "{leaves:?}");
    assert!(quorate(&["manual"]).arg(pages.path()).status().unwrap().success());
    for path in leaves {
        let (long, short) = (help(&path, "--help"), help(&path, "-h"));
        let page = std::fs::read_to_string(pages.path().join(format!("quorate-{}.1", path.join("-")))).unwrap();
        let examples = section(&long, "Examples:");
        assert!(!examples.is_empty(), "{path:?} has no example in src/cli/examples.rs");
        for example in examples {
            let words = shlex::split(example.split(" > ").next().unwrap()).unwrap();
            assert_eq!(subcommands_of(&words).unwrap_or_else(|error| panic!("{example}: {error}")), path);
            assert!(short.contains(example) && page.replace("\\-", "-").contains(example), "{example}");
        }
    }
}

#[tokio::test]
async fn common_mistakes_say_what_to_do_next_in_words_and_in_json() {
    let lab = Lab::prepared(4, |_| {});
    for (line, code, advice) in [
        ("kv get k --cluster lost.toml", 2, "`quorate init`"),
        ("kv get k --key cluster/cluster.toml", 2, "`quorate keygen`"),
        ("kv get k --timeout 100ms", 3, "quorate status"),
        ("kv get", 2, "--help"),
        ("init cluster", 2, "quorate dev cluster"),
        ("run lost.toml", 2, "`quorate node init`"),
        ("keygen cluster/admin.pem", 2, "another name"),
        ("admin grant lost.card --blocks", 2, "`quorate pubkey`"),
        ("admin pin --receipt receipt.json", 2, "Leave out --receipt"),
        ("backup verify cluster/cluster.toml", 1, "`quorate backup save`"),
    ] {
        let ran = finish(command(&lab, &format!("--json {line}"))).await;
        ran.fails(code, &[advice]);
        assert!(ran.json()["error"].as_str().unwrap().contains(advice), "{line}");
    }
}

#[tokio::test]
async fn a_backup_that_every_replica_refuses_says_so_once() {
    let lab = Lab::running(4);
    let ran = finish(command(&lab, "backup save saved --key cluster/node-0/key.pem --timeout 90s")).await;
    ran.fails(1, &["no permission", "--blocks"]);
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
}

#[tokio::test]
async fn commands_with_no_result_of_their_own_still_print_one_json_object() {
    assert!(offline(&["completions", "bash", "--json"]).await.json()["script"].as_str().unwrap().contains("quorate"));
    assert_eq!(Lab::prepared(1, |_| {}).run_once(0, &["--json"]).await.json()["id"], 0);
}

#[tokio::test]
async fn long_work_shows_no_progress_in_a_pipe() {
    let mut lab = Lab::prepared(4, |_| {});
    (0..3).for_each(|id| lab.start(id));
    for line in [
        "sim --seeds 0..2",
        "bench --clients 1 --rate 50 --duration 1s --timeout 90s",
        "export chain --timeout 90s",
        "audit chain",
        "backup save saved --timeout 90s",
        "backup verify saved",
        "backup restore saved cluster/node-3/node.toml",
    ] {
        let ran = finish(command(&lab, &format!("--json {line}"))).await;
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""), "{line}");
        assert!(ran.json().is_object(), "{line}");
    }
}

#[tokio::test]
async fn a_scenario_tells_its_events_only_in_its_report_when_in_a_pipe() {
    let lab = Lab::prepared(1, |_| {});
    let scenario = "duration = '1s'\n[load]\nrate = 50\n[[event]]\nat = '0s'\ndo.kill = 3";
    std::fs::write(lab.scratch("scenario.toml"), scenario).unwrap();
    let ran = finish(command(&lab, "testnet run scenario.toml --json")).await;
    assert_eq!(ran.json()["runs"][0]["events"].as_array().unwrap().len(), 1);
    // A busy machine may fail so short a scenario.
    assert!(ran.stderr.lines().all(|line| line.starts_with("quorate: the scenario failed")), "{}", ran.stderr);
}

#[tokio::test]
async fn closed_pipes_change_no_exit_code() {
    let lab = Lab::running(1);
    for (line, code) in [
        ("--help", 0),
        ("--version", 0),
        ("completions bash", 0),
        ("no-such-command --json", 2),
        ("init even --mode paxos --replicas 4", 0),
        ("run even/node-0/lost.toml", 2),
        ("keygen shop.pem", 0),
        ("kv put a 1 --timeout 90s --log trace", 0),
        ("kv put b 2 --timeout 90s", 0),
        ("kv scan --limit 1 --timeout 90s", 0),
        ("kv get absent --timeout 90s --json", 1),
        ("log follow --timeout 90s", 0),
        ("sim --seeds 0..10 --replicas 4 --faulty 2 --adversary collude --shrink", 1),
    ] {
        let mut command = command(&lab, line);
        command.stdout(closed_pipe()).stderr(closed_pipe());
        assert_eq!(finish(command).await.code, Some(code), "{line}");
    }
}
