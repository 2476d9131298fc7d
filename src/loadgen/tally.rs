//! Counts finished operations, for a whole run and for each slice of it.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use quorate_types::message::RequestId;

use super::Performed;

/// Earlier requests are counted, and not looked up afterwards. The cluster forgets those first.
const MAX_REMEMBERED_REQUESTS: usize = 100_000;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Report {
    pub operations: u64,
    pub ops_per_s: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub max_ms: f64,
    /// The longest time in which no operation finished.
    pub longest_gap_ms: f64,
    pub errors: u64,
    /// At a fixed rate: the operations that were due, and had not finished when the run ended.
    pub unfinished: Option<u64>,
    /// Counted operations that the cluster has no record of. `None` if it was not asked, or did not answer.
    pub missing: Option<u64>,
    /// How many operations were counted in each request.
    #[serde(skip)]
    pub requests: HashMap<RequestId, u64>,
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Slice {
    pub ops_per_s: f64,
    /// `None` if nothing finished.
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

struct Latencies {
    since: Instant,
    micros: Histogram<u64>,
}

impl Latencies {
    fn new() -> Self {
        Self { since: Instant::now(), micros: Histogram::new(3).expect("three digits are within its range") }
    }

    fn rate(&self) -> f64 {
        (self.micros.len() as f64 / self.since.elapsed().as_secs_f64()).round()
    }

    fn millis(&self, quantile: f64) -> f64 {
        self.micros.value_at_quantile(quantile) as f64 / 1000.0
    }
}

pub struct Tally {
    /// Without the current slice.
    whole: Latencies,
    slice: Latencies,
    last_finished: Instant,
    longest_gap: Duration,
    errors: u64,
    /// Operations of one request mostly finish together, and then share an entry.
    requests: VecDeque<(RequestId, u64)>,
}

impl Tally {
    pub fn new() -> Self {
        Self {
            whole: Latencies::new(),
            slice: Latencies::new(),
            last_finished: Instant::now(),
            longest_gap: Duration::ZERO,
            errors: 0,
            requests: VecDeque::new(),
        }
    }

    pub fn record(&mut self, performed: Performed, began: Instant, now: Instant) {
        match (performed, self.requests.back_mut()) {
            (Performed::Failed, _) => return self.errors += 1,
            (Performed::In(request), Some((id, count))) if request == *id => *count += 1,
            (Performed::In(request), _) => {
                self.requests.push_back((request, 1));
                self.requests.drain(..self.requests.len().saturating_sub(MAX_REMEMBERED_REQUESTS));
            }
            (Performed::Untraced, _) => {}
        }
        let micros = now.saturating_duration_since(began).as_micros() as u64;
        self.slice.micros.record(micros).expect("the histogram grows to fit");
        self.close_gap(now);
    }

    fn close_gap(&mut self, now: Instant) {
        self.longest_gap = self.longest_gap.max(now.saturating_duration_since(self.last_finished));
        self.last_finished = self.last_finished.max(now);
    }

    pub fn end_slice(&mut self) -> Slice {
        let slice = std::mem::replace(&mut self.slice, Latencies::new());
        self.whole.micros.add(&slice.micros).expect("the histogram grows to fit");
        let millis = |quantile| (!slice.micros.is_empty()).then(|| slice.millis(quantile));
        Slice { ops_per_s: slice.rate(), p50_ms: millis(0.5), p99_ms: millis(0.99) }
    }

    pub fn report(&mut self, unfinished: Option<u64>) -> Report {
        self.end_slice();
        let mut requests = HashMap::new();
        self.requests.drain(..).for_each(|(id, count)| *requests.entry(id).or_default() += count);
        self.close_gap(Instant::now());
        Report {
            operations: self.whole.micros.len(),
            ops_per_s: self.whole.rate(),
            p50_ms: self.whole.millis(0.5),
            p99_ms: self.whole.millis(0.99),
            p999_ms: self.whole.millis(0.999),
            max_ms: self.whole.millis(1.0),
            longest_gap_ms: self.longest_gap.as_micros() as f64 / 1000.0,
            errors: self.errors,
            unfinished,
            missing: None,
            requests,
        }
    }
}
