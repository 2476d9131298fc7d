//! Runs a command's future, and stops it at a signal.

use std::time::Duration;

use futures_util::future::select_all;
use procfs::process::Process;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Failure;

fn listen(kind: SignalKind) -> Result<Signal, Failure> {
    signal(kind).map_err(Failure::of_host)
}

/// Drops the command at SIGINT, SIGTERM or SIGHUP, so that it leaves no temporary file or process behind.
pub async fn until_stopped(
    command: impl Future<Output = Result<(), Failure>>,
    if_stopped: Result<(), Failure>,
) -> Result<(), Failure> {
    // Listening would undo `nohup`.
    let ignored = Process::myself().and_then(|process| process.status()).map_or(0, |status| status.sigign);
    let hangup = (ignored & 1 == 0).then(|| listen(SignalKind::hangup())).transpose()?;
    until_any_of(hangup, command, if_stopped).await
}

/// It goes on at SIGHUP, which logrotate sends.
pub async fn as_a_service(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let _unheeded = listen(SignalKind::hangup())?;
    until_any_of(None, command, Ok(())).await
}

async fn until_any_of(
    hangup: Option<Signal>,
    command: impl Future<Output = Result<(), Failure>>,
    if_stopped: Result<(), Failure>,
) -> Result<(), Failure> {
    let mut signals = vec![listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?];
    signals.extend(hangup);
    tokio::select! {
        biased;
        _ = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => if_stopped,
        outcome = command => outcome,
    }
}

pub fn on_one_thread(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::of_host)?;
    let outcome = runtime.block_on(async {
        let outcome = command.await;
        // Lets the connections say goodbye, so that they do not hold the replicas' places until they time out.
        tokio::time::sleep(Duration::from_millis(1)).await;
        outcome
    });
    runtime.shutdown_background();
    outcome
}

pub fn on_every_core(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    tokio::runtime::Runtime::new().map_err(Failure::of_host)?.block_on(command)
}

/// For work that is of no use unless it finishes.
pub async fn unless_stopped(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    until_stopped(command, Err(Failure::no("interrupted", "Run it again to start over"))).await
}

/// How long a command that follows something waits, when there was nothing new.
pub const FOLLOW_PAUSE: std::time::Duration = std::time::Duration::from_millis(200);
