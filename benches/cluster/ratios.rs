//! Measures a figure and its anchor in turn, several times, and prints their ratio beside its goal.

use std::fmt;

use quorate::loadgen::Report;

use crate::Table;

/// One is enough for a profile.
fn rounds() -> usize {
    std::env::var("ROUNDS").map_or(3, |rounds| rounds.parse().expect("ROUNDS is a number"))
}

struct Spread(Vec<f64>);

impl Spread {
    fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut samples = Vec::from_iter(samples);
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }

    fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if self.median() < 20.0 { 2 } else { 0 };
        write!(f, "{:.digits$}", self.median())?;
        let [least, .., most] = self.0[..] else { return Ok(()) };
        write!(f, " ({least:.digits$} to {most:.digits$})")
    }
}

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

/// One round of one row.
pub struct Pair {
    figure: f64,
    /// `None` if the peer's program was not given.
    anchor: Option<f64>,
    /// The load's p50 and p99, and the peak memory.
    cost: Option<[f64; 3]>,
}

impl Pair {
    pub fn new(figure: f64, anchor: impl Into<Option<f64>>) -> Self {
        Self { figure, anchor: anchor.into(), cost: None }
    }

    pub fn of_rate((report, memory): &(Report, u64), anchor: impl Into<Option<f64>>) -> Self {
        Self { cost: Some([report.p50_ms, report.p99_ms, *memory as f64]), ..Self::new(report.ops_per_s, anchor) }
    }
}

pub struct Ratios(Table);

impl Ratios {
    pub fn new() -> Self {
        Self(Table::of("Target | Figure | Anchor | Ratio | Goal | Also"))
    }

    /// Each row has a name, its anchor's name and a goal. A round gives a pair for each.
    pub async fn measure<const N: usize>(
        &mut self,
        rows: [(&str, &str, Goal); N],
        mut round: impl AsyncFnMut() -> [Pair; N],
    ) {
        let mut pairs = [(); N].map(|()| Vec::new());
        for _ in 0..rounds() {
            pairs.iter_mut().zip(round().await).for_each(|(earlier, pair)| earlier.push(pair));
        }
        rows.into_iter().zip(pairs).for_each(|(row, pairs)| self.print(row, &pairs));
    }

    fn print(&mut self, (name, anchor, goal): (&str, &str, Goal), pairs: &[Pair]) {
        let figure = Spread::of(pairs.iter().map(|pair| pair.figure));
        let costs = [0, 1, 2].map(|place| Spread::of(pairs.iter().filter_map(|pair| Some(pair.cost?[place]))));
        let also = costs[2].0.last().map_or(String::new(), |memory| {
            format!("p50 {:.0} ms, p99 {:.0} ms, {memory} MiB", costs[0].median(), costs[1].median())
        });
        let ratio = Spread::of(pairs.iter().filter_map(|pair| Some(pair.figure / pair.anchor?)));
        if ratio.0.is_empty() {
            return self.0.row(format_args!("{name} | {figure} | {anchor}: no program was given | | | {also}"));
        }
        let (met, goal) = match goal {
            Goal::AtLeast(least) => (ratio.median() >= least, format!("≥ {least:.2}")),
            Goal::AtMost(most) => (ratio.median() <= most, format!("≤ {most:.2}")),
        };
        let (its, verdict) = (Spread::of(pairs.iter().filter_map(|it| it.anchor)), if met { "met" } else { "MISSED" });
        self.0.row(format_args!("{name} | {figure} | {anchor}: {its} | {ratio} | {goal}, {verdict} | {also}"));
    }
}
