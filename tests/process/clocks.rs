//! Wall clocks that leap, and clients whose clocks are wrong.

use std::fs;

use quorate::Operation;
use quorate::ledger::{NewAccount, Status, Transfer};
use quorate_client::clock::unix_time;
use quorate_types::membership::Mode;

use crate::lab::{Lab, eventually, finish};

const DAY: i64 = 86_400;
const YEAR: i64 = 365 * DAY;

/// With a hold of a week, and every replica's clock in one file.
async fn holding(mode: Mode) -> Lab {
    let mut lab = Lab::surviving(1, mode);
    lab.start_after(&format!("export LD_PRELOAD='{}' CLOCK_FILE='{}'", lab.preload().display(), lab.file("clock")));
    lab.start_all();
    let mut mint = NewAccount::new("mint", "EUR");
    mint.overdraft = true;
    for account in [mint, NewAccount::new("shop", "EUR")] {
        lab.admin().run(Operation::open_account(account)).await.unwrap();
    }
    hold(&lab, "week", 7 * DAY as u64 * 1000).await;
    lab
}

async fn hold(lab: &Lab, id: &str, millis: u64) {
    let mut transfer = Transfer::new(id).leg("mint", "shop", 5);
    transfer.hold = Some(millis);
    lab.admin().run(Operation::transfer(transfer)).await.unwrap();
}

async fn status_of(lab: &Lab, id: &str) -> Status {
    lab.client().append("moves the time on").await.unwrap();
    lab.admin().run(Operation::find_transfer(id)).await.unwrap().result.1.status
}

fn set_clock(lab: &Lab, name: &str, seconds: i64) {
    fs::write(lab.scratch("next"), seconds.to_string())
        .and_then(|()| fs::rename(lab.scratch("next"), lab.scratch(name)))
        .unwrap();
}

async fn dates_become(lab: &Lab, ahead: i64) {
    eventually("the dates follow the clocks", async || {
        let height = lab.client().append("dated").await.unwrap();
        let date = lab.archive().follow(height).next().await.unwrap().time();
        (date.abs_diff(unix_time().saturating_add_signed(ahead * 1000).0) < 120_000).then_some(())
    })
    .await;
}

async fn a_new_hold_is_dated_truly_and_expires(lab: &Lab) {
    hold(lab, "moment", 1500).await;
    let (_, standing) = lab.admin().run(Operation::find_transfer("moment")).await.unwrap().result;
    assert!(standing.time.abs_diff(unix_time().0) < 120_000);
    eventually("it expires", async || (status_of(lab, "moment").await == Status::Expired).then_some(())).await;
    hold(lab, "hour", 3_600_000).await;
    assert_eq!(status_of(lab, "hour").await, Status::Held);
}

async fn audit_passes(lab: &Lab) {
    lab.cli(&["export", &lab.file("export")]).await.text();
    assert_eq!(lab.cli(&["audit", &lab.file("export"), "--json"]).await.json()["replayed"], true);
}

#[tokio::test]
async fn a_leap_that_running_replicas_see_expires_nothing() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let lab = holding(mode).await;
        let once = || Operation::add("n", 1).with_idempotency_key("once");
        assert_eq!(lab.client().run(once()).await.unwrap().result, 1);
        lab.level().await;
        for ahead in [YEAR, 0, -YEAR, 0] {
            set_clock(&lab, "clock", ahead);
            dates_become(&lab, ahead).await;
            assert_eq!(status_of(&lab, "week").await, Status::Held);
            assert_eq!(lab.client().run(once()).await.unwrap().result, 1);
        }
        a_new_hold_is_dated_truly_and_expires(&lab).await;
        audit_passes(&lab).await;
    }
}

#[tokio::test]
async fn a_leap_across_a_restart_is_an_outage_and_the_cluster_serves_once_it_is_undone() {
    for (mode, restarts_again) in [(Mode::Pbft, false), (Mode::Paxos, true)] {
        let mut lab = holding(mode).await;
        (0..lab.size).for_each(|id| lab.kill(id));
        set_clock(&lab, "clock", YEAR);
        lab.start_all();
        assert_eq!(lab.client().add("n", 1).await, Ok(1));
        assert_eq!(status_of(&lab, "week").await, Status::Expired);

        (0..lab.size).filter(|_| restarts_again).for_each(|id| lab.kill(id));
        set_clock(&lab, "clock", 0);
        (0..lab.size).filter(|_| restarts_again).for_each(|id| lab.start(id));
        assert_eq!(lab.client().add("n", 1).await, Ok(2));
        dates_become(&lab, 0).await;
        a_new_hold_is_dated_truly_and_expires(&lab).await;
        lab.as_admin(&["grant", &lab.key().public().to_string(), "--read", "kv"]).await.text();
        audit_passes(&lab).await;
    }
}

#[tokio::test]
async fn a_client_with_a_wrong_clock_works() {
    let lab = Lab::running(4);
    let library = lab.preload();
    for (total, ahead) in (1..).zip([YEAR, -YEAR, -300]) {
        set_clock(&lab, "client's clock", ahead);
        let mut command = lab.command(&["kv", "add", "n", "1"]);
        command.env("LD_PRELOAD", &library).env("CLOCK_FILE", lab.scratch("client's clock"));
        assert_eq!(finish(command).await.text(), format!("{total}\n"));
    }
}
