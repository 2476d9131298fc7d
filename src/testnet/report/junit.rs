//! The verdicts as JUnit's XML, which CI systems show: a suite for each run, and a case for each property.

use maud::{PreEscaped, html};
use quorate_types::text::printable;

use super::{Report, Run, Status};

pub fn junit(report: &Report) -> String {
    // XML cannot hold control characters, even as references.
    let text = |text: &str| printable(text.as_bytes());
    let count = |run: &Run, status| run.verdicts.iter().filter(|verdict| verdict.status == status).count();
    let xml = html! {
        (PreEscaped(r#"<?xml version="1.0" encoding="UTF-8"?>"#))
        testsuites name=(text(&report.scenario)) {
            @for run in &report.runs {
                @let name = text(&format!("{}: {}", report.scenario, run.name()));
                testsuite name=(name) tests=(run.verdicts.len()) failures=(count(run, Status::Violated))
                    skipped=(count(run, Status::Unchecked)) time=(format!("{:.3}", run.seconds)) {
                    @for verdict in &run.verdicts {
                        testcase classname=(name) name=(verdict.property) {
                            @match verdict.status {
                                Status::Held => {}
                                Status::Violated => failure message=(text(&verdict.detail)) {},
                                Status::Unchecked => skipped message=(text(&verdict.detail)) {},
                            }
                        }
                    }
                }
            }
        }
    };
    xml.into_string()
}
