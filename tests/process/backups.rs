//! Backups are the state at their block, whatever happens while they are made, or are refused.

use std::fs;
use std::process::Stdio;

use borsh::BorshDeserialize;
use quorate::Applications;
use quorate::backup::Backup;
use quorate::store::Scratch;
use quorate_replica::execution::{Executor, sum_after};
use quorate_types::codec::encode;
use quorate_types::membership::Mode;
use quorate_types::message::{Batch, Header};
use quorate_types::proof::EpochChain;
use quorate_types::{Duty, Epoch};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;

use crate::lab::{Lab, eventually, offline, quorate};
use crate::load::Load;

const KILLS: usize = 200;
const KILLS_PER_BACKUP: usize = 20;

#[tokio::test]
async fn backups_taken_between_two_hundred_kills_match_a_replay_to_their_block() {
    let mut lab = Lab::surviving(1, Mode::Paxos).started();
    let (mut load, mut rng, mut backups) = (Load::on(&lab), ChaCha8Rng::seed_from_u64(0), Vec::new());
    let epoch_chain = EpochChain::new(lab.cluster().members().clone());
    for kill in 1..=KILLS {
        let (victim, starts) =
            (rng.random_range(0..lab.size), |lab: &Lab, id| lab.log(id).matches("starts at").count());
        eventually("it has started", async || (starts(&lab, victim) > 0).then_some(())).await;
        let before = starts(&lab, victim);
        lab.kill(victim);
        lab.start(victim);
        eventually("it has opened its stores", async || (starts(&lab, victim) > before).then_some(())).await;
        if kill % KILLS_PER_BACKUP == 0 {
            load.progresses().await;
            lab.cli(&["backup", "save", &lab.file(&kill.to_string())]).await.text();
            let file = fs::File::open(lab.scratch(&kill.to_string())).unwrap();
            backups.push(Backup::open(file).unwrap().read(None, &mut None).unwrap().checkpoint());
        }
    }
    load.verify(&lab).await;

    let (mut blocks, state) = (lab.archive().follow(1), Scratch::create(&lab.scratch("replay")).unwrap());
    let mut executor = Executor::new(epoch_chain.first().clone(), Applications::built_in());
    let mut sum = Default::default();
    for backup in backups {
        while executor.tip().header.height < backup.height {
            let (_, batch): (Header, Batch) =
                BorshDeserialize::deserialize(&mut &*encode(&blocks.next().await.unwrap())).unwrap();
            let changes = executor.execute(&state, &batch).unwrap().changes;
            sum = sum_after(sum, &changes, &state).unwrap();
            state.apply(&changes).unwrap();
        }
        assert_eq!(executor.tip().with(sum.clone()).checkpoint(), backup);
    }
    for id in 0..lab.size {
        lab.cli(&["backup", "verify", "--replica", &id.to_string()]).await.text();
    }
}

#[tokio::test]
async fn a_backup_that_is_damaged_cut_or_another_clusters_is_refused_and_changes_nothing() {
    let mut lab = Lab::running(4);
    let (sound, spoilt) = (lab.file("sound"), lab.file("spoilt"));
    lab.cli(&["kv", "put", "k", "a value"]).await.text();
    lab.cli(&["backup", "save", &sound]).await.text();
    lab.cli(&["backup", "save", &sound]).await.fails(2, &["never overwritten"]);
    lab.cli(&["backup", "verify", &sound]).await.text();
    Lab::prepared(4, |_| {}).cli(&["backup", "verify", &sound]).await.fails(1, &["another cluster"]);

    let (bytes, epoch_chain) = (fs::read(&sound).unwrap(), EpochChain::new(lab.cluster().members().clone()));
    let opens = |bytes: &[u8]| {
        Backup::open(bytes).is_ok_and(|mut backup| {
            backup.check_signatures(&epoch_chain).is_ok() && backup.read(None, &mut None).is_ok()
        })
    };
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        assert!(!opens(&flipped) && !opens(&bytes[..at]), "byte {at}");
    }
    lab.kill(3);
    let flipped = [&bytes[..bytes.len() - 1], b"!"].concat();
    for (contents, cause) in [(&flipped[..], "damaged"), (&bytes[..bytes.len() - 1], "truncated")] {
        fs::write(&spoilt, contents).unwrap();
        offline(&["backup", "restore", &spoilt, &lab.node_file(3)]).await.fails(1, &[cause]);
    }
    lab.start(3);
    lab.serves_as(3, Duty::Voter).await;
    assert_eq!(lab.level().await.epoch, Epoch::FIRST);
}

#[tokio::test]
async fn an_interrupted_backup_leaves_no_file_of_its_name() {
    let lab = Lab::running(1);
    lab.client().put("k", "v").await.unwrap();
    let (folder, client) = (lab.scratch("backups"), lab.client());
    fs::create_dir(&folder).unwrap();
    for key in 0..40 {
        client.put([key], vec![key; 1_000_000]).await.unwrap();
    }
    let mut command = quorate(&["backup", "save", folder.join("backup").to_str().unwrap(), "--timeout", "90s"]);
    command.env("QUORATE_CLUSTER", lab.layout.cluster_file()).env("QUORATE_KEY", lab.layout.client_key());
    let mut saving = command.stdout(Stdio::null()).spawn().unwrap();
    let begun = || folder.read_dir().unwrap().flatten().any(|file| file.metadata().is_ok_and(|its| its.len() > 0));
    while !begun() {
        assert!(saving.try_wait().unwrap().is_none() || begun());
        std::thread::yield_now();
    }
    lab.replicas.signal(0, Signal::STOP).unwrap();
    saving.kill().and_then(|()| saving.wait()).unwrap();
    for file in folder.read_dir().unwrap().flatten() {
        let verified = lab.cli(&["backup", "verify", file.path().to_str().unwrap()]).await;
        assert!(file.file_name() != "backup" || verified.code == Some(0));
    }
}
