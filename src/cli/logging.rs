//! Where log lines go, and how many.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::Duration;

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{LevelFilter, dynamic_filter_fn};
use tracing_subscriber::prelude::*;

use super::Failure;
use crate::net::Meter;

/// Others can cause some lines at will. So each place in the code logs two a second, after a burst of 200.
const LINE_COST: Duration = Duration::from_millis(500);
const BURST: Duration = Duration::from_secs(100);

pub fn start(level: Level, journal: bool) -> Result<(), Failure> {
    let meters = Mutex::new(HashMap::new());
    let within_rate = move |line: &Metadata<'_>| {
        let mut meters = meters.lock().expect("nothing panics while it is held");
        *line.level() > Level::INFO || meters.entry(line.callsite()).or_insert(Meter::new(BURST)).admits(LINE_COST)
    };
    let logs = tracing_subscriber::registry().with(LevelFilter::from_level(level));
    let logs = logs.with(dynamic_filter_fn(move |line, _| within_rate(line)));
    if journal {
        let journal = tracing_journald::layer()
            .map_err(|error| Failure::usage(format!("cannot reach the journal: {error}"), "Leave out --journal"))?;
        logs.with(journal.with_syslog_identifier("quorate".into())).init();
    } else {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        logs.with(lines.with_ansi(std::io::stderr().is_terminal())).init();
    }
    Ok(())
}
