//! Latency against throughput, at fixed rates up to each mode's peak, as a table and a picture.

use maud::html;
use quorate::loadgen::{Load, Report, Workload};
use quorate_types::membership::Mode;

use crate::lab::Lab;
use crate::{DURATION, Table, Wanted, load};

const SHARES_OF_PEAK: [f64; 7] = [0.005, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85];
const MODES: [(Mode, &str); 2] = [(Mode::Pbft, "#0072b2"), (Mode::Paxos, "#a8508a")];
const PICTURE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/latency.svg");
const RATE_STEP: u32 = 100_000;

pub async fn measure(wanted: &Wanted) {
    if !wanted.has("curve") {
        return;
    }
    let (mut table, mut curves) = (Table::of("Offered | op/s | p50 ms | p99 ms"), Vec::new());
    for (mode, _) in MODES {
        let lab = Lab::start(mode, mode.fewest_voters() as u16, 0, "retain_blocks = 100\n");
        let load = Load { duration: DURATION / 2, ..load(Workload::Append, 8, 4096) };
        let (peak, mut points) = (lab.run(load).await.ops_per_s, Vec::new());
        for rate in SHARES_OF_PEAK.map(|share| (share * peak) as u32) {
            let report @ Report { ops_per_s, p50_ms, p99_ms, .. } = lab.run(Load { rate: Some(rate), ..load }).await;
            table.row(format_args!("{mode}: {rate} | {ops_per_s} | {p50_ms:.1} | {p99_ms:.1}"));
            points.push(report);
        }
        curves.push(points);
    }
    std::fs::write(PICTURE, draw(&curves)).unwrap();
    println!("\nThe picture is in {PICTURE}");
}

fn draw(curves: &[Vec<Report>]) -> String {
    let most = curves.iter().flatten().map(|point| point.ops_per_s as u32).max().unwrap().next_multiple_of(RATE_STEP);
    let x = |rate: f64| (70.0 + 620.0 * rate / f64::from(most)).round();
    let y = |millis: f64| (310.0 - 90.0 * millis.log10().clamp(0.0, 3.0)).round();
    let line = |points: &[Report], latency: fn(&Report) -> f64| {
        String::from_iter(points.iter().map(|point| format!("{},{} ", x(point.ops_per_s), y(latency(point)))))
    };
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 360" font-family="sans-serif" font-size="12" {
            rect width="720" height="360" fill="white" {}
            @for millis in [1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0] {
                line x1="70" x2="690" y1=(y(millis)) y2=(y(millis)) stroke="#ddd" {}
                text x="62" y=(y(millis) + 4.0) text-anchor="end" { (millis) " ms" }
            }
            @for rate in (0..=most).step_by(RATE_STEP as usize) {
                text x=(x(rate.into())) y="328" text-anchor="middle" { (rate / 1000) }
            }
            text x="380" y="350" text-anchor="middle" { "thousands of 128-byte appends a second" }
            @for (place, (points, (mode, colour))) in curves.iter().zip(MODES).enumerate() {
                g fill="none" stroke=(colour) stroke-width="2" {
                    polyline points=(line(points, |point| point.p50_ms)) {}
                    polyline points=(line(points, |point| point.p99_ms)) stroke-dasharray="5 4" {}
                }
                text x=(70 + 220 * place) y="24" fill=(colour) { (mode) ": p50 solid, p99 dashed" }
            }
        }
    };
    picture.into_string() + "\n"
}
