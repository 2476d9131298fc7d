//! Where log lines go, and how many.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use quorate_net::RateLimiter;
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::{LevelFilter, dynamic_filter_fn};
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, registry};

use super::Failure;
use crate::daemon::DROPPED_LOG_LINES;

/// Others can cause some lines at will. So each place in the code logs two a second, after a burst of 200.
const LINE_COST: Duration = Duration::from_millis(500);
const BURST: Duration = Duration::from_secs(100);
const MAX_QUEUED_LINES: usize = 4096;
/// How long a process that is ending waits for whoever reads its output.
pub const PATIENCE: Duration = Duration::from_secs(1);

enum Item {
    Line(Level, String),
    /// It is dropped once the lines before it are written.
    Marker(#[expect(dead_code, reason = "its drop is the signal")] SyncSender<()>),
}

static QUEUE: OnceLock<SyncSender<Item>> = OnceLock::new();

/// A pipe and the journal both block when nobody reads them, so only a thread of its own writes to either.
struct Enqueue(SyncSender<Item>);

impl<S: Subscriber> Layer<S> for Enqueue {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        let _ = DefaultFields::new().format_fields(Writer::new(&mut text), event);
        let dropped = self.0.try_send(Item::Line(*event.metadata().level(), text)).is_err();
        DROPPED_LOG_LINES.fetch_add(dropped.into(), Ordering::Relaxed);
    }
}

fn write_lines(queue: Receiver<Item>) {
    let mut reported = 0;
    for item in queue {
        match item {
            Item::Line(Level::ERROR, text) => tracing::error!("{text}"),
            Item::Line(Level::WARN, text) => tracing::warn!("{text}"),
            Item::Line(Level::INFO, text) => tracing::info!("{text}"),
            Item::Line(Level::DEBUG, text) => tracing::debug!("{text}"),
            Item::Line(_, text) => tracing::trace!("{text}"),
            Item::Marker(_) => {}
        }
        let dropped = DROPPED_LOG_LINES.load(Ordering::Relaxed);
        if dropped > std::mem::replace(&mut reported, dropped) {
            tracing::warn!("{dropped} lines have been dropped so far, because the log was not read");
        }
    }
}

fn destination(level: Level, journal: bool) -> Result<Dispatch, Failure> {
    let logs = registry().with(LevelFilter::from_level(level));
    if journal {
        let journal = tracing_journald::layer()
            .map_err(|error| Failure::usage(format!("cannot reach the journal: {error}"), "Leave out --journal"))?;
        return Ok(logs.with(journal.with_syslog_identifier("quorate".into())).into());
    }
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    Ok(logs.with(lines.with_ansi(std::io::stderr().is_terminal())).into())
}

pub fn start(level: Level, journal: bool) -> Result<(), Failure> {
    let (destination, (lines, queue)) = (destination(level, journal)?, mpsc::sync_channel(MAX_QUEUED_LINES));
    let write = move || tracing::dispatcher::with_default(&destination, || write_lines(queue));
    std::thread::Builder::new().name("log".into()).spawn(write).map_err(Failure::of_host)?;

    let meters = Mutex::new(HashMap::new());
    let within_rate = move |line: &Metadata<'_>| {
        let mut meters = meters.lock().expect("nothing panics while it is held");
        *line.level() > Level::INFO
            || meters.entry(line.callsite()).or_insert(RateLimiter::new(BURST)).admits(LINE_COST)
    };
    let logs = registry().with(LevelFilter::from_level(level));
    let logs = logs.with(dynamic_filter_fn(move |line, _| within_rate(line)));
    logs.with(Enqueue(QUEUE.get_or_init(|| lines).clone())).init();
    Ok(())
}

/// Waits, but not for ever, until every line so far is written.
pub fn flush() {
    let (marker, written) = mpsc::sync_channel(0);
    if QUEUE.get().is_some_and(|queue| queue.try_send(Item::Marker(marker)).is_ok()) {
        let _ = written.recv_timeout(PATIENCE);
    }
}
