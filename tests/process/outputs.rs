//! The files that commands write: durable once they say so, and never in another's place.

use std::fs;
use std::io::ErrorKind;

use quorate_client::atomic_file::{AtomicFile, PUBLIC};

use crate::lab::{Lab, finish};

#[tokio::test]
async fn a_command_syncs_its_file_and_then_the_folder() {
    let lab = Lab::running(1);
    let (library, folder) = (lab.preload(), lab.scratch("out"));
    fs::create_dir(&folder).unwrap();
    let [backup, export, key, receipt, pinned] =
        ["backup", "export", "key.pem", "receipt", "cluster.toml"].map(|name| lab.file(&format!("out/{name}")));
    fs::copy(lab.layout.cluster_file(), &pinned).unwrap();
    lab.as_admin(&["set-mode", "paxos"]).await.text();
    let commands = [
        lab.command(&["kv", "put", "k", "v", "--receipt", &receipt]),
        lab.command(&["backup", "save", &backup]),
        lab.command(&["export", &export]),
        lab.command(&["admin", "pin", "--cluster", &pinned]),
        crate::lab::quorate(&["keygen", &key]),
    ];
    for (number, mut command) in commands.into_iter().enumerate() {
        let list = lab.scratch(&format!("synced {number}"));
        command.env("LD_PRELOAD", &library).env("SYNC_FILE", &list);
        finish(command).await.text();
        let synced = fs::read_to_string(list).unwrap();
        let [.., file, last] = Vec::from_iter(synced.lines())[..] else { panic!("{synced}") };
        assert!(file.starts_with(&format!("{last}/")) && folder == std::path::Path::new(last), "{synced}");
    }
    lab.cli(&["kv", "put", "k", "v", "--receipt", &key]).await.fails(2, &["not overwritten"]);
}

#[test]
fn of_two_writers_to_one_name_the_second_fails() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let [first, second] = [b"first", b"other"].map(|text| {
        let mut file = AtomicFile::begin(&path, PUBLIC).unwrap();
        file.write(text).map(|()| file).unwrap()
    });
    first.finish(|_| false).unwrap();
    assert_eq!(second.finish(|_| false).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!((fs::read(path).unwrap(), folder.path().read_dir().unwrap().count()), (b"first".into(), 1));
}

#[tokio::test]
async fn of_two_saves_at_once_to_one_name_exactly_one_succeeds() {
    let lab = Lab::running(1);
    lab.client().append("record").await.unwrap();
    for (name, exists) in [("new", false), ("empty", true)] {
        let file = lab.file(name);
        exists.then(|| fs::write(&file, "").unwrap());
        let save = ["backup", "save", &file];
        let (first, second) = tokio::join!(lab.cli(&save), lab.cli(&save));
        let (saved, refused) = if first.code == Some(0) { (first, second) } else { (second, first) };
        saved.text();
        refused.fails(2, &["never overwritten"]);
    }
}
