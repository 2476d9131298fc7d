//! Runs a command's future, and stops it at a signal.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::Failure;

/// Drops the command at SIGINT or SIGTERM, so that it leaves no temporary file or process behind.
pub async fn until_stopped(
    command: impl Future<Output = Result<(), Failure>>,
    if_stopped: Result<(), Failure>,
) -> Result<(), Failure> {
    let listen = |kind| signal(kind).map_err(Failure::of_host);
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    tokio::select! {
        biased;
        _ = interrupt.recv() => if_stopped,
        _ = terminate.recv() => if_stopped,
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
