//! `testnet`: its verdicts, its report, and that it leaves nothing behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use quorate::testnet::Scenario;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::lab::{PROGRAM, Ran, eventually, finish, offline, quorate, succeed};

fn shipped(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("deploy/scenarios/{name}.toml"))
}

/// Without its expectations, which are about speed.
fn text_of(name: &str) -> String {
    fs::read_to_string(shipped(name)).unwrap().split("[expect]").next().unwrap().into()
}

fn command(scenario: &str) -> (TempDir, Command) {
    let folder = tempfile::Builder::new().prefix("a testnet é").tempdir().unwrap();
    fs::write(folder.path().join("scenario.toml"), scenario).unwrap();
    let mut command = quorate(&["testnet", "run", "scenario.toml", "--report", "out"]);
    command.current_dir(&folder);
    (folder, command)
}

/// Returns how it ended, its JSON and its page.
async fn play(scenario: &str) -> (Ran, Value, String) {
    finish_play(command(scenario)).await
}

/// The replicas' program is the real one, after a shell has run these lines.
async fn play_after(lines: &str, scenario: &str) -> (Ran, Value, String) {
    let (folder, mut command) = command(scenario);
    let script = format!("#!/bin/sh\nif [ $1 = run ]; then {lines}; fi\nexec '{PROGRAM}' \"$@\"\n");
    // Written by another process, since a thread of this one may fork while the file is open.
    let write = ["-c", r#"printf %s "$0" >program && chmod +x program"#, &script];
    succeed(Command::new("sh").args(write).current_dir(&folder));
    command.args(["--program", "program"]);
    finish_play((folder, command)).await
}

async fn finish_play((folder, command): (TempDir, Command)) -> (Ran, Value, String) {
    let ran = finish(command).await;
    let read =
        |name| fs::read_to_string(folder.path().join("out").join(name)).unwrap_or_else(|_| panic!("{}", ran.stderr));
    let (report, page) = (serde_json::from_str::<Value>(&read("report.json")).unwrap(), read("report.html"));
    assert!(report["format"] == 1 && report["version"] == env!("CARGO_PKG_VERSION"));
    assert!(!holds_data(folder.path()));
    eventually("they have all ended", async || processes_in(folder.path()).is_empty().then_some(())).await;
    let runs = report["runs"].as_array().unwrap().iter();
    let failures = runs.flat_map(|run| run["verdicts"].as_array().unwrap()).filter(|it| it["status"] == "violated");
    assert_eq!(read("report.xml").matches("<failure ").count(), failures.count());
    (ran, report, page)
}

/// With whether each is frozen.
fn processes_in(folder: &Path) -> Vec<bool> {
    let living = procfs::process::all_processes().unwrap().flatten();
    let here = living.filter(|process| process.cwd().is_ok_and(|its| its.starts_with(folder)));
    here.filter_map(|process| Some(process.stat().ok()?.state == 'T')).collect()
}

fn holds_data(folder: &Path) -> bool {
    folder.join("out").read_dir().unwrap().any(|entry| entry.unwrap().path().is_dir())
}

fn violated(report: &Value) -> Vec<&str> {
    let verdicts = report["runs"][0]["verdicts"].as_array().unwrap().iter();
    verdicts.filter(|it| it["status"] == "violated").map(|it| it["property"].as_str().unwrap()).collect()
}

#[test]
fn every_shipped_scenario_loads_and_every_attack_has_one() {
    use clap::ValueEnum;
    use quorate::testnet::attack_client::Attack;
    use quorate_sim::adversary::Kind;
    for folder in ["deploy/scenarios", "benches/scenarios"] {
        let files = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
        files.for_each(|file| drop(Scenario::load(&file.unwrap().path()).unwrap()));
    }
    let replicas = Kind::value_variants().iter().map(|kind| ("attack", kind.to_possible_value()));
    let clients = Attack::value_variants().iter().map(|kind| ("attack-client", kind.to_possible_value()));
    for (prefix, kind) in replicas.chain(clients) {
        assert!(shipped(&format!("{prefix}-{}", kind.unwrap().get_name())).exists());
    }
}

#[tokio::test]
async fn attacks_within_the_limit_pass_and_the_scenarios_text_stays_text() {
    for name in ["attack-twins", "attack-client-confuse", "membership"] {
        let (ran, report, page) = play(&text_of(name).replace("description = \"", "description = \"<script>")).await;
        assert!(ran.code == Some(0) && report["passed"] == true, "{name}: {}", String::from_utf8_lossy(&ran.stdout));
        assert!(report["runs"][0]["probe_operations"].as_u64() > Some(0));
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("http:"));
    }
}

#[tokio::test]
async fn colluders_over_the_limit_fork_the_cluster_and_are_named() {
    let (ran, report, page) = play(&text_of("over-the-limit").replace("25s", "90s")).await;
    let fork = &report["runs"][0]["fork"];
    assert!(ran.code == Some(1) && violated(&report).contains(&"agreement"));
    assert!(fork["signed_both"] == json!([0, 1]) && fork["blocks"][0]["batch"] != fork["blocks"][1]["batch"], "{fork}");
    assert!(page.contains(fork["blocks"][1]["header"].as_str().unwrap()));
    assert!(["stopped early", ">fork</text>", "replicas 0, 1"].iter().all(|words| page.contains(words)));
    let drawn = report["runs"][0]["messages"].as_array().unwrap();
    assert!([0, 1].iter().all(|side| drawn.iter().any(|message| message["batch"] == fork["blocks"][side]["batch"])));
    assert!(page.contains(&format!("slot {}, batch", fork["height"])));
    assert!(fork["at_s"].as_f64() <= report["runs"][0]["seconds"].as_f64());
}

async fn every_property_holds(names: &[&str]) {
    for name in names {
        let (ran, report, _) = play(&text_of(name)).await;
        assert_eq!(ran.code, Some(0), "{name}: {}", String::from_utf8_lossy(&ran.stdout));
        let verdicts = report["runs"].as_array().unwrap().iter().flat_map(|run| run["verdicts"].as_array().unwrap());
        assert!(verdicts.into_iter().all(|verdict| verdict["status"] == "held"), "{name}");
    }
}

#[tokio::test]
async fn power_cuts_rot_and_a_rollback_lose_nothing() {
    every_property_holds(&["power-cut", "bit-rot", "rollback"]).await;
}

#[tokio::test]
async fn wrong_clocks_and_an_upgrade_lose_nothing_and_nor_does_etcdctl() {
    every_property_holds(&["clock-leap", "upgrade", "etcd-client"]).await;
}

#[tokio::test]
async fn a_replica_whose_syncs_do_nothing_breaks_write_ahead() {
    let scratch = tempfile::tempdir().unwrap();
    let (source, library) = (scratch.path().join("lazy.c"), scratch.path().join("lazy.so"));
    fs::write(&source, "int fdatasync(int file) { return 0; }").unwrap();
    succeed(Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]));
    let preload = format!(r#"export LD_PRELOAD="{} $LD_PRELOAD""#, library.display());
    let (ran, report, page) = play_after(&preload, "duration = '2s'\nload.rate = 500").await;
    assert!(ran.code == Some(1) && violated(&report).contains(&"write_ahead") && page.contains("The votes around"));
}

#[tokio::test]
async fn a_replica_that_votes_twice_unbeknown_to_the_runner_is_caught() {
    let lie = r#"case "$2" in */node-1/*) set -- "$@" --byzantine double-vote; esac"#;
    let (_, report, _) = play_after(lie, "duration = '60s'\nload.rate = 500").await;
    assert!(violated(&report).contains(&"no_double_vote"));
}

#[tokio::test]
async fn damage_that_is_never_mended_breaks_repair() {
    // The checker runs after the replica has had its time to repair.
    let spoil = r#"for file in "${QUORATE_CLUSTER%/*}"/node-0/data/state/*.sst; do : >"$file"; done"#;
    let events = "[[event]]\nat = '900ms'\ndo.restart = 0";
    let (_, report, _) = play(&format!("duration = '1s'\nreplicas = 1\ncommands.check = '{spoil}'\n{events}")).await;
    assert!(violated(&report).contains(&"repair"));
}

/// The replica starts during each event. Its own log must then show the fault, and call no store damaged.
#[tokio::test]
async fn a_host_gets_the_disk_and_the_clock_that_its_events_give_it() {
    let events = [
        ("disk = { sync_fails = true }", "Input/output error"),
        ("disk = { free_mib = 0 }", r"No space left\| 0 MiB free"),
        ("clock = { hosts = [0], ahead = '40years' }", r"^2\(0[6-9]\|1\)"),
    ];
    for (fault, logged) in events {
        let wait = format!(r#"until grep -q "{logged}" "${{QUORATE_CLUSTER%/*}}/node-0/log"; do sleep 0.1; done"#);
        let wait = format!(r#"{wait}; ! grep damaged "${{QUORATE_CLUSTER%/*}}/node-0/log""#);
        let restart = "[[event]]\nat = '1s'\ndo.restart = 0";
        let scenario = format!(
            "duration = '2s'\nreplicas = 1\ncommands.check = '{wait}'\n[[event]]\nat = '900ms'\ndo.{fault}\n{restart}"
        );
        let (ran, ..) = play(&scenario).await;
        assert_eq!(ran.code, Some(0), "{fault}: {}", String::from_utf8_lossy(&ran.stdout));
    }
    let scenario = r#"duration = '3s'
        replicas = 1
        commands.load = 'until [ $(date +%s) -lt $(($(LD_PRELOAD= date +%s) - 3600)) ]; do :; done; touch "$SCRATCH/seen"'
        commands.check = 'test -e "$SCRATCH/seen" && test $(date +%s) -gt $(($(LD_PRELOAD= date +%s) - 3600))'
        event = [
            { at = '0s', do.disk = { sync_delay = '100ms' } },
            { at = '0s', do.clock = { hosts = ['clients'], behind = '1day' } },
        ]"#;
    let (_, report, _) = play(scenario).await;
    assert!(violated(&report).is_empty() && report["runs"][0]["load"]["p50_ms"].as_f64() >= Some(100.0));
}

#[tokio::test]
async fn a_program_that_is_no_release_is_refused() {
    for (program, cause) in [("absent", "cannot run absent"), ("/bin/true", "made no cluster")] {
        let (_folder, mut command) = command("duration = '1s'");
        command.args(["--program", program]);
        finish(command).await.fails(2, &[cause]);
    }
}

#[tokio::test]
async fn a_scenarios_own_commands_are_judged_in_each_run_of_a_sweep() {
    let scenario = r#"duration = '1s'
        mode = 'paxos'
        commands.setup = 'quorate kv put k set; sleep 600 &'
        commands.check = 'test "$(quorate kv get k)" = set; test ! -e "$SCRATCH/bad" || { echo "<bad>"; exit 3; }'
        sweep = { setting = 'commands.load', values = ['touch "$SCRATCH/bad"; exit 1', 'sleep 600'] }"#;
    let (ran, report, page) = play(scenario).await;
    assert!(ran.code == Some(1) && report["runs"][1]["passed"] == true, "{}", String::from_utf8_lossy(&ran.stdout));
    assert_eq!(violated(&report), ["load", "check"]);
    assert!(page.contains("(exit status: 3). 1-paxos-check.log ends: &lt;bad&gt;"));
    let (_folder, command) = command("duration = '1s'\nreplicas = 1\ncommands.setup = 'echo no file; false'");
    finish(command).await.fails(2, &["cannot set up", "no file"]);
}

#[tokio::test]
async fn a_run_with_no_operation_or_an_unmet_expectation_fails() {
    let stuck = "duration = '1s'\n[[event]]\nat = '0s'\ndo.partition = ['clients']\n";
    let expect = "[expect]\nmin_view_changes = 9\nmax_pause = '1ms'\nmax_memory_mib = 1\naccused = [2]";
    let (ran, report, _) = play(&format!("{stuck}{expect}")).await;
    assert_eq!(ran.code, Some(1));
    assert_eq!(violated(&report), ["progress", "max_memory_mib", "min_view_changes", "max_pause", "accused"]);
}

#[tokio::test]
async fn a_bad_scenario_starts_nothing() {
    let (folder, command) = command("\u{feff}duration = '1s'  \r\n[[event]]\r\nat = '0s'\r\ndo.kill = 9\r\n");
    finish(command).await.fails(2, &["scenario.toml", "line 4", "no replica 9"]);
    assert!(!folder.path().join("out").exists());
}

#[tokio::test]
async fn no_process_outlives_the_runner_not_even_a_frozen_one() {
    let events = "[[event]]\nat = '0s'\ndo.client-attack = 'confuse'\n[[event]]\nat = '1ms'\ndo.pause = 1";
    for signal in [Signal::INT, Signal::KILL] {
        let (folder, mut command) =
            command(&format!("duration = '5m'\ncommands.load = 'sleep 600 & sleep 600'\n[load]\nrate = 10\n{events}"));
        let mut runner = command.stderr(Stdio::null()).spawn().unwrap();
        eventually("a replica is frozen", async || processes_in(folder.path()).contains(&true).then_some(())).await;
        kill_process(Pid::from_child(&runner), signal).unwrap();
        assert!(!runner.wait().unwrap().success());
        eventually("they have all ended", async || processes_in(folder.path()).is_empty().then_some(())).await;
        assert_eq!(holds_data(folder.path()), signal == Signal::KILL);
    }
}

/// Takes the testnet down even if its test fails.
struct Kept(TempDir);

impl Drop for Kept {
    fn drop(&mut self) {
        let _ = quorate(&["testnet", "down"]).current_dir(&self.0).output();
    }
}

#[tokio::test]
async fn a_testnet_is_kept_attacked_partitioned_healed_and_taken_down_by_hand() {
    let folder = Kept(tempfile::tempdir().unwrap());
    let testnet = async |arguments: &[&str]| {
        let mut command = quorate(&[&["testnet"], arguments].concat());
        command.current_dir(&folder.0);
        finish(command).await
    };
    testnet(&["heal"]).await.fails(2, &["holds no testnet"]);
    let up = testnet(&["up", "--json"]).await.json();
    testnet(&["up"]).await.fails(2, &["exists already"]);
    let files = ["--cluster", up["cluster_file"].as_str().unwrap(), "--key", up["key_file"].as_str().unwrap()];
    let put = async |timeout| offline(&[&["kv", "put", "k", "v", "--timeout", timeout], &files[..]].concat()).await;
    assert!(testnet(&["attack", "2", "lie"]).await.text().contains("replica 2 attacks"));
    testnet(&["attack", "7", "lie"]).await.fails(2, &["no replica 7"]);
    testnet(&["attack", "clients", "lie"]).await.fails(2, &["bad-signatures"]);
    put("90s").await.text();
    testnet(&["partition", "0,1"]).await.text();
    put("1s").await.fails(3, &["no quorum"]);
    testnet(&["heal"]).await.text();
    put("90s").await.text();
    testnet(&["down"]).await.text();
    eventually("they have all ended", async || processes_in(folder.0.path()).is_empty().then_some(())).await;
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 0);
}
