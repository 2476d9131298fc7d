//! `testnet run`.

use std::path::Path;

use quorate_types::text::printable;

use crate::cli::files::{advise, cannot_write};
use crate::cli::{Failure, Output, progress};
use crate::testnet::report::{self, Report, Status};
use crate::testnet::{self, Programs, Scenario};

pub async fn run(programs: &Programs, scenario: &Path, folder: &Path, output: Output) -> Result<(), Failure> {
    let scenario =
        Scenario::load(scenario).map_err(advise("Correct that, or start from a sample in deploy/scenarios"))?;
    std::fs::create_dir_all(folder).map_err(cannot_write(folder))?;
    let bar = progress::lasting(scenario.plays().map(|(_, it)| it.load.duration * it.modes.len() as u32).sum());
    let report = testnet::run(programs, &scenario, folder, &|line| bar.println(line)).await?;
    drop(bar);
    let (page, data) = (folder.join("report.html"), folder.join("report.json"));
    std::fs::write(&page, report::page(&report)).map_err(cannot_write(&page))?;
    std::fs::write(&data, serde_json::to_vec_pretty(&report).expect("it has a JSON form"))
        .map_err(cannot_write(&data))?;
    let verdicts = folder.join("report.xml");
    std::fs::write(&verdicts, report::junit(&report)).map_err(cannot_write(&verdicts))?;
    output.line(&report, format!("{}Report: {}", in_words(&report), page.display()))?;
    if report.passed {
        Ok(())
    } else {
        Err(Failure::no("the scenario failed", format!("See why in {}", page.display())).after_result())
    }
}

fn in_words(report: &Report) -> String {
    let mut words = String::new();
    for run in &report.runs {
        words += &format!(
            "{} {}: {} op/s, longest pause {:.0} ms, view changes {}, memory {} MiB\n",
            printable(run.name().as_bytes()),
            if run.passed { "passed" } else { "FAILED" },
            run.load.ops_per_s,
            run.load.longest_gap_ms,
            run.view_changes,
            run.peak_memory_mib,
        );
        for verdict in run.verdicts.iter().filter(|verdict| verdict.status == Status::Violated) {
            words += &format!("  {} is violated: {}\n", verdict.property, printable(verdict.detail.as_bytes()));
        }
    }
    words
}
