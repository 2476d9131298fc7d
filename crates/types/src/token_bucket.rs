//! A token bucket, counted in the cluster's time.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Millis, Timestamp};

/// So much may be spent at once, and comes back evenly over the period.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub amount: u64,
    pub period: Millis,
}

/// What had been spent of a quota at one time. It may be more than the quota, which is then a debt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Usage {
    pub spent: u64,
    pub at: Timestamp,
}

impl Quota {
    pub const fn hourly(amount: u64) -> Self {
        Self { amount, period: 3_600_000 }
    }

    pub fn spent(self, usage: Usage, now: Timestamp) -> u64 {
        let refill = u128::from(now.since(usage.at)) * u128::from(self.amount) / u128::from(self.period);
        usage.spent.saturating_sub(refill.try_into().unwrap_or(u64::MAX))
    }

    pub fn left(self, usage: Usage, now: Timestamp) -> u64 {
        self.amount.saturating_sub(self.spent(usage, now))
    }

    pub fn charge(self, usage: &mut Usage, amount: u64, now: Timestamp) {
        *usage = Usage { spent: self.spent(*usage, now).saturating_add(amount), at: now.max(usage.at) };
    }
}
