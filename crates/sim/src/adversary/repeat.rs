//! A primary that fills its blocks with copies of the largest request that it has seen.

use quorate_types::message::{Batch, Request};

use super::{Adversary, Scheme, packed};

#[derive(Default)]
pub struct Repeat {
    largest: Option<Request>,
}

impl Adversary for Repeat {
    fn propose(&mut self, batch: Batch, scheme: &mut Scheme<'_>) -> Batch {
        self.largest = self.largest.iter().chain(batch.requests()).max_by_key(|request| request.size()).cloned();
        packed(&batch, batch.requests().iter().chain(self.largest.iter().cycle().take(scheme.zeal)))
    }
}
