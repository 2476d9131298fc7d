//! Shows long work to be moving. A bar is drawn only if standard error is a terminal, and is erased when dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(250);

pub fn counting(unit: &'static str, total: u64) -> ProgressBar {
    show(ProgressBar::new(total).with_message(unit), "{elapsed:>4} {wide_bar} {human_pos} of {human_len} {msg}")
}

/// For work that goes by the clock, after a start of unknown length.
pub fn lasting(duration: Duration) -> ProgressBar {
    working(format!("the load lasts {}", humantime::format_duration(duration)))
}

pub fn working(words: String) -> ProgressBar {
    show(ProgressBar::new_spinner().with_message(words), "{elapsed_precise} {spinner} {msg}")
}

fn show(bar: ProgressBar, template: &str) -> ProgressBar {
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are fixed"));
    bar.enable_steady_tick(REDRAW);
    bar
}
