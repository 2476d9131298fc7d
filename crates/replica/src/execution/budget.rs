//! Divides a block's budgets of work and of results between the parties in it.
//!
//! Half of each is reserved in equal shares, and the rest goes to whoever comes first. A party's share is freed after its
//! last request. Admins and members have budgets of their own. Under version 1, everything goes to whoever comes first.

use std::collections::BTreeMap;

use quorate_types::crypto::PublicKey;
use quorate_types::limits::{MAX_BLOCK_OVERRUN, MAX_BLOCK_RESULT_BYTES, MAX_BLOCK_WORK_BYTES};
use quorate_types::message::Request;

use super::AccessControl;

#[derive(Clone, Copy, Default)]
pub struct Room {
    pub work: usize,
    pub results: usize,
}

#[derive(Clone, Copy)]
struct Budget {
    total: usize,
    used: usize,
    /// The unspent shares of keys that have requests to come.
    reserved: usize,
}

impl Budget {
    fn is_overrun(&self) -> bool {
        self.used >= MAX_BLOCK_OVERRUN * self.total
    }

    /// An operation's work is known only once it has run, so a share holds even if others have overdrawn theirs.
    fn room(&self, share: usize) -> usize {
        if self.is_overrun() { 0 } else { share + self.total.saturating_sub(self.used + self.reserved) }
    }

    fn spend(&mut self, share: &mut usize, amount: usize, is_last: bool) {
        let freed = if is_last { *share } else { amount.min(*share) };
        (self.used, self.reserved, *share) = (self.used + amount, self.reserved - freed, *share - freed);
    }
}

#[derive(Clone, Copy)]
struct Budgets {
    work: Budget,
    results: Budget,
}

struct Holder {
    governs: bool,
    requests_left: usize,
    share: Room,
}

pub struct BlockBudget {
    /// The clients', and then the admins' and members'.
    budgets: [Budgets; 2],
    holders: BTreeMap<PublicKey, Holder>,
}

impl BlockBudget {
    pub fn new(access: &AccessControl, requests: &[Request]) -> Self {
        let (shared, mut holders) = (access.members().version() >= 2, BTreeMap::new());
        for key in requests.iter().map(|request| access.share_of(request.client())) {
            let key = &key;
            let governs = || shared && (access.is_admin(key) || access.members().id_of(key).is_some());
            let new = || Holder { governs: governs(), requests_left: 0, share: Room::default() };
            holders.entry(*key).or_insert_with(new).requests_left += 1;
        }
        let budgets = [false, true].map(|governs| {
            let entitled =
                holders.iter_mut().filter(|(key, it)| shared && it.governs == governs && access.has_share(key));
            let mut entitled = Vec::from_iter(entitled.map(|(_, holder)| holder));
            let keys = entitled.len();
            let [work, results] = [MAX_BLOCK_WORK_BYTES, MAX_BLOCK_RESULT_BYTES].map(|total| {
                let share = total / 2 / keys.max(1);
                (share, Budget { total, used: 0, reserved: share * keys })
            });
            entitled.iter_mut().for_each(|holder| holder.share = Room { work: work.0, results: results.0 });
            Budgets { work: work.1, results: results.1 }
        });
        Self { budgets, holders }
    }

    pub fn room_for(&self, key: &PublicKey) -> Room {
        let Holder { governs, share, .. } = self.holders[key];
        let Budgets { work, results } = self.budgets[usize::from(governs)];
        Room { work: work.room(share.work), results: results.room(share.results) }
    }

    /// Once for each request, whether or not it ran.
    pub fn spend(&mut self, key: &PublicKey, spent: Room) {
        let Holder { governs, requests_left, share } = self.holders.get_mut(key).expect("each key has a holder");
        *requests_left -= 1;
        let Budgets { work, results } = &mut self.budgets[usize::from(*governs)];
        work.spend(&mut share.work, spent.work, *requests_left == 0);
        results.spend(&mut share.results, spent.results, *requests_left == 0);
    }

    /// Whether so many keys have overdrawn their shares that others may have lost theirs.
    pub fn is_overrun(&self) -> bool {
        self.budgets[0].work.is_overrun()
    }
}
