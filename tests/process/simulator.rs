//! `sim` on the command line.

use crate::lab::{finish, quorate};

#[tokio::test]
async fn the_same_seeds_give_the_same_digest_in_separate_processes_with_any_threads() {
    let digest = async |seeds, threads| {
        let summary = finish(quorate(&["sim", "--json", "--seeds", seeds, "--threads", threads])).await.json();
        assert!(summary["runs"] == 8 && summary["violations"].as_array().unwrap().is_empty());
        summary["trace_digest"].as_str().unwrap().to_owned()
    };
    let first = digest("0..8", "1").await;
    assert_eq!(first, digest("0..8", "5").await);
    assert_ne!(first, digest("1..9", "2").await);
}

#[tokio::test]
async fn a_failure_exits_1_with_a_command_that_repeats_it_and_draws_it() {
    let failed = finish(quorate(&[
        "sim",
        "--json",
        "--seeds",
        "0..10",
        "--replicas",
        "4",
        "--faulty",
        "2",
        "--adversary",
        "collude",
    ]))
    .await;
    failed.fails(1, &["seeds failed"]);
    let violation = &failed.json()["violations"][0];
    let (folder, command) = (tempfile::tempdir().unwrap(), violation["command"].as_str().unwrap());
    let mut again = quorate(&Vec::from_iter(command.split(' ').skip(1)));
    again.args(["--json", "--trace"]).arg(folder.path().join("trace.html"));
    assert_eq!(&finish(again).await.json()["violations"][0], violation);
    let page = std::fs::read_to_string(folder.path().join("trace.html")).unwrap();
    assert!(page.contains("(collude)") && page.contains("PREPARE view 0") && !page.contains("http"));
}

#[tokio::test]
async fn bad_arguments_exit_2_with_the_valid_choices() {
    finish(quorate(&["sim", "--seeds", "9..3"])).await.fails(2, &["A below B"]);
    finish(quorate(&["sim", "--adversary", "sulk"])).await.fails(2, &["equivocate", "twins"]);
    finish(quorate(&["sim", "--twins", "1", "--seeds", "0..129"])).await.fails(2, &["only 128"]);
    finish(quorate(&["sim", "--twins", "8"])).await.fails(2, &["fewer rounds"]);
    finish(quorate(&["sim", "--twins", "1", "--faulty", "5"])).await.fails(2, &["one twin at most"]);
    finish(quorate(&["sim", "--replicas", "4", "--faulty", "5"])).await.fails(2, &["from 0 to 4"]);
}
