//! `doctor`: looks at what a replica needs of its host and its network, and changes nothing.

mod network;

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use quorate_client::clock::unix_time;
use quorate_client::config::{Cluster, key_file, load_key};
use quorate_client::survey::{Survey, survey};
use quorate_net::SOCKET_BUFFER_BYTES;
use quorate_types::limits::MIB;
use quorate_types::message::{ToClient, ToReplica};
use quorate_types::{Millis, Name, ReplicaId, TICKS_PER_TIMEOUT};
use serde::Serialize;
use serde_json::json;

use super::files::quoted;
use super::node_flags::NodeFlags;
use super::{Failure, Output};
use crate::config::NodeConfig;
use crate::render::cluster::{UPGRADE, older_rules};
use crate::store::{self, free_bytes};

const PATIENCE: Duration = Duration::from_secs(3);
const SYNCS: usize = 15;
const SLOW_SYNC: Duration = Duration::from_millis(10);
const LOOSE_CLOCK: Millis = 1000;

#[derive(Args)]
pub struct Doctor {
    /// The replica's node.toml; the replica may be running or not
    config: PathBuf,
    #[command(flatten)]
    flags: NodeFlags,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Warn,
    Fail,
}

#[derive(Serialize)]
struct Check {
    check: String,
    verdict: Verdict,
    found: String,
    mend: Option<String>,
}

fn finding(check: impl ToString, verdict: Verdict, found: impl ToString, mend: impl ToString) -> Check {
    Check {
        check: check.to_string(),
        verdict,
        found: found.to_string(),
        mend: (verdict != Verdict::Ok).then(|| mend.to_string()),
    }
}

fn graded(fails: bool, warns: bool) -> Verdict {
    match (fails, warns) {
        (true, _) => Verdict::Fail,
        (false, true) => Verdict::Warn,
        (false, false) => Verdict::Ok,
    }
}

impl Doctor {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let checks = match NodeConfig::load(&self.config) {
            Ok(config) => examine(self.flags.apply(config)).await,
            Err(error) => vec![finding("config", Verdict::Fail, error, "correct that file, and run this again")],
        };
        let line = |Check { check, verdict, found, mend }: &Check| {
            let label = ["ok", "WARN", "FAIL"][*verdict as usize];
            format!(
                "{label:<5} {check}: {found}{}",
                mend.as_ref().map(|mend| format!("\n      To mend: {mend}")).unwrap_or_default()
            )
        };
        let failed = checks.iter().filter(|check| check.verdict == Verdict::Fail).count();
        output.result(
            json!({"healthy": failed == 0, "checks": checks}),
            checks.iter().map(line).collect::<Vec<_>>().join("\n"),
        )?;
        if failed == 0 {
            Ok(())
        } else {
            Err(Failure::no(
                format!("{failed} of {} checks failed", checks.len()),
                "Mend them as shown, and run this again",
            )
            .after_result())
        }
    }
}

async fn examine(config: NodeConfig) -> Vec<Check> {
    let (file, config) = (config.cluster.clone(), config.with_stored_changes());
    let (members, name) = (config.cluster.members(), Name::aside(config.cluster.member_name(config.id)));
    let (warning, summary) = (members.faults().warning(), format!("replica {}{name} of {members}", config.id));
    let mend = warning.map(|warning| format!("{warning}. Add a learner and promote it, with quorate admin"));
    let mut checks = vec![finding("config", graded(false, mend.is_some()), summary, mend.unwrap_or_default())];
    let key = load_key(&config.key_file).and_then(|key| config.check_key(&key).map(|()| key));
    checks.push(match &key {
        Ok(_) => key_permissions(&config.key_file),
        Err(error) => finding(
            "key",
            Verdict::Fail,
            error,
            "give the key whose card is in the cluster file, as a user who may read it",
        ),
    });
    checks.extend([data_folder(&config), free_space(&config), sync_time(&config), socket_buffers()]);
    let Ok(key) = key else { return checks };
    if members.charter().key(config.id) != Some(key.public()) {
        let found = format!(
            "this key is no member's from epoch {} on: it has been removed or replaced",
            config.cluster.epoch_chain().pinned()
        );
        checks.push(finding("member", Verdict::Fail, found, "stop this replica, or restart it with its new key"));
        return checks;
    }
    let offset = |message| {
        if let ToClient::Status(status) = message {
            Some(status.time.0.wrapping_sub(unix_time().0) as i64)
        } else {
            None
        }
    };
    let survey = survey(&config.cluster, &key, ToReplica::Status, PATIENCE, offset).await;
    checks.extend(network::examine(&config, &key, &survey).await);
    checks.extend(clock(&survey, config.id));
    checks.extend(freshness(&config, &file, &survey.cluster));
    let upgrade = &UPGRADE.to_lowercase();
    checks.extend(older_rules(survey.cluster.members()).map(|found| finding("rules", Verdict::Warn, found, upgrade)));
    checks
}

fn key_permissions(path: &Path) -> Check {
    if let Some(uri) = key_file::as_uri(path) {
        return finding(
            "key",
            graded(false, uri.contains("pin-value")),
            "it is in a token, which signs",
            "keep the PIN in a private file: pin-source=FILE",
        );
    }
    let mode = path.metadata().map_or(0, |file| file.permissions().mode() & 0o777);
    let found = format!("{} has mode {mode:o}", path.display());
    finding("key", graded(mode & 0o007 != 0, mode & 0o070 != 0), found, format!("chmod 600 {}", quoted(path)))
}

fn data_folder(config: &NodeConfig) -> Check {
    match store::inspect(&config.data) {
        Ok(()) => finding("data", Verdict::Ok, config.data.display(), ""),
        Err(error) if error.may_pass() => finding("data", Verdict::Fail, error, "give this user the data at that path"),
        Err(error) => {
            let mend = format!(
                "correct the path or the version; if the data is lost: quorate rejoin {}",
                quoted(&config.path)
            );
            finding("data", Verdict::Fail, error, mend)
        }
    }
}

/// The data folder, or where it would be made.
fn volume(config: &NodeConfig) -> &Path {
    config.data.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."))
}

fn free_space(config: &NodeConfig) -> Check {
    let (free, least) = (free_bytes(volume(config)).unwrap_or(0), config.min_free_bytes);
    let found = format!("{} MiB, and the replica stops below {}", free / MIB as u64, least / MIB as u64);
    finding("free space", graded(free < least, free / 4 < least), found, "make room, or set retain_blocks in node.toml")
}

fn sync_time(config: &NodeConfig) -> Check {
    let measure = || -> io::Result<Duration> {
        let mut file = tempfile::tempfile_in(volume(config))?;
        let time = |_| {
            let began = Instant::now();
            file.write_all(&[0; 4096]).and_then(|()| file.sync_data()).map(|()| began.elapsed())
        };
        let mut times = (0..SYNCS).map(time).collect::<io::Result<Vec<_>>>()?;
        Ok(*times.select_nth_unstable(SYNCS / 2).1)
    };
    match measure() {
        Ok(median) => {
            let verdict = graded(median > config.view_timeout / TICKS_PER_TIMEOUT as u32, median > SLOW_SYNC);
            finding(
                "fsync",
                verdict,
                format!("{median:.1?}, the median of {SYNCS}"),
                "put the data on a local SSD, or raise view_timeout on every replica",
            )
        }
        Err(error) => finding(
            "fsync",
            Verdict::Fail,
            format!("cannot write in the data folder: {error}"),
            "run this as a user who may",
        ),
    }
}

fn socket_buffers() -> Check {
    let granted = quorate_net::granted_buffer_bytes().unwrap_or(0);
    let found = format!("{} KiB of the {} KiB that a replica asks for", granted / 1024, SOCKET_BUFFER_BYTES / 1024);
    let mend = format!("sysctl -w net.core.rmem_max={SOCKET_BUFFER_BYTES} net.core.wmem_max={SOCKET_BUFFER_BYTES}");
    finding("socket buffers", graded(false, granted < SOCKET_BUFFER_BYTES), found, mend)
}

/// Against the median of the others, so that one wrong clock is not blamed on this one.
fn clock(survey: &Survey<i64>, me: ReplicaId) -> Option<Check> {
    let others = survey.answers.iter().filter(|(id, _)| **id != me);
    let mut offsets: Vec<_> = others.filter_map(|(&id, offset)| Some((*offset.as_ref().ok()?, id))).collect();
    offsets.sort_unstable();
    let (median, _) = *offsets.get(offsets.len() / 2)?;
    let (worst, furthest) = *offsets.iter().max_by_key(|(offset, _)| offset.unsigned_abs())?;
    let bound = survey.cluster.members().rules().clock_bound;
    let verdict = graded(median.unsigned_abs() > bound / 2, worst.unsigned_abs() > LOOSE_CLOCK);
    let found = format!(
        "the others read {median:+} ms, and the furthest, replica {furthest}, {worst:+} ms; the bound is {bound} ms"
    );
    Some(finding("clock", verdict, found, "run NTP on each host: timedatectl set-ntp true"))
}

fn freshness(config: &NodeConfig, file: &Cluster, known: &Cluster) -> Option<Check> {
    let changes = known.members().charter().number - file.members().charter().number;
    let mend =
        format!("quorate admin pin --cluster {} --key {}", quoted(&config.cluster_file), quoted(&config.key_file));
    (changes > 0).then(|| {
        finding("cluster file", Verdict::Warn, format!("it lacks {changes} changes, so it trusts retired keys"), mend)
    })
}
