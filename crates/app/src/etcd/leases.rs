//! Leases, which expire by a clock that stands still while the cluster makes no block.
//!
//! One timer checks the clock a third of the way to the next expiry. The clock goes no further than that check until it
//! has run, so an outage takes at most that third from any lease.
//!
//! Keys: `c` the clock; `l` a lease; `x` its place in the order of expiry; `a` a key that it has.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::limits::MAX_PAGE_BYTES;
use quorate_types::{Millis, codec};

use super::store::latest_key;
use super::*;

pub const TIMER: &[u8] = b"leases";
const CLOCK: &[u8] = b"c";
/// The least time between checks, and how late one may be without the clock stopping.
const STEP: Millis = 500;
/// After a check that is this late, holders have as long again to reconnect.
const OUTAGE: Millis = 5000;
/// One check ends no more leases, once they and their keys come to this many.
const STEP_ENTRIES: usize = 2000;
const PAGE_LEASES: usize = 10_000;

#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
struct Clock {
    /// What it showed at this cluster time.
    shown: Millis,
    at: Millis,
    /// In cluster time. There is none while there is no lease.
    next_check: Option<Millis>,
    /// No lease expires before it shows this.
    grace: Millis,
}

impl Clock {
    fn now(&self, time: Millis) -> Millis {
        self.shown + self.next_check.map_or(0, |check| time.min(check + STEP).saturating_sub(self.at))
    }
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Lease {
    ttl: i64,
    expiry: Millis,
    keys: u32,
    key_bytes: u32,
}

fn lease_key(lease: i64) -> Vec<u8> {
    [b"l", &lease.to_be_bytes()[..]].concat()
}

fn expiry_key(expiry: Millis, lease: i64) -> Vec<u8> {
    [b"x", &expiry.to_be_bytes()[..], &lease.to_be_bytes()].concat()
}

fn keys_prefix(lease: i64) -> Vec<u8> {
    [b"a", &lease.to_be_bytes()[..]].concat()
}

impl Store<'_, '_> {
    fn clock(&mut self) -> Result<Clock, Rejection> {
        self.load(CLOCK).map(Option::unwrap_or_default)
    }

    fn known(&mut self, lease: i64) -> Result<Lease, Rejection> {
        self.load(&lease_key(lease))?.ok_or_else(|| Rejection::new(LEASE_NOT_FOUND, "there is no such lease"))
    }

    pub fn require_lease(&mut self, lease: i64) -> Result<(), Rejection> {
        self.known(lease).map(drop)
    }

    /// Has the clock checked in good time for an expiry that is this far off.
    fn check_before(&mut self, mut clock: Clock, left: Millis) -> Result<(), Rejection> {
        let time = self.context.time();
        let check = time + (left / 3).max(STEP).min(left);
        match clock.next_check {
            Some(planned) if planned <= check => return Ok(()),
            Some(planned) => self.context.cancel_timer(planned, TIMER),
            None => clock.at = time,
        }
        self.context.set_timer(check, TIMER)?;
        self.context.put(CLOCK, codec::encode(&Clock { next_check: Some(check), ..clock }))
    }

    /// From now.
    fn extend(&mut self, id: i64, mut lease: Lease) -> Result<i64, Rejection> {
        let (clock, length) = (self.clock()?, lease.ttl as Millis * 1000);
        lease.expiry = clock.now(self.context.time()) + length;
        self.context.put(&expiry_key(lease.expiry, id), Vec::new())?;
        self.context.put(&lease_key(id), codec::encode(&lease))?;
        self.check_before(clock, length).map(|()| lease.ttl)
    }

    pub fn grant(&mut self, lease: i64, ttl: i64) -> Result<i64, Rejection> {
        match self.context.get(&lease_key(lease)) {
            _ if lease == 0 => Err(Rejection::invalid("a lease's id is not 0")),
            _ if ttl > MAX_TTL => Err(Rejection::new(TTL_TOO_LARGE, format_args!("a lease lasts at most {MAX_TTL} s"))),
            Some(_) => Err(Rejection::new(LEASE_EXISTS, "there is such a lease already")),
            None => self.extend(lease, Lease { ttl: ttl.max(MIN_TTL), expiry: 0, keys: 0, key_bytes: 0 }),
        }
    }

    pub fn renew(&mut self, leases: &[i64]) -> Result<Vec<i64>, Rejection> {
        if leases.len() > MAX_RENEWALS {
            return Err(Rejection::invalid(format_args!("at most {MAX_RENEWALS} leases are renewed at once")));
        }
        let renew = |&id: &i64| {
            let Some(lease) = self.load::<Lease>(&lease_key(id))? else { return Ok(0) };
            self.context.delete(&expiry_key(lease.expiry, id));
            self.extend(id, lease)
        };
        leases.iter().map(renew).collect()
    }

    /// Its keys go in one revision.
    pub fn revoke(&mut self, id: i64) -> Result<(), Rejection> {
        let (lease, mut keys) = (self.known(id)?, Vec::new());
        self.scan(&keys_prefix(id), &[], |key, _| {
            keys.push(key.to_vec());
            true
        });
        for key in keys {
            let latest = self.load(&latest_key(&key))?;
            self.change(&key, latest, None)?;
        }
        self.end_revision();
        self.context.delete(&expiry_key(lease.expiry, id));
        self.context.delete(&lease_key(id));
        Ok(())
    }

    /// 0 is no lease.
    pub fn move_between_leases(&mut self, key: &[u8], from: i64, to: i64) -> Result<(), Rejection> {
        for (id, joins) in [(from, false), (to, true)].into_iter().filter(|&(id, _)| id != 0 && from != to) {
            let (mut lease, entry) = (self.known(id)?, [&keys_prefix(id), key].concat());
            let count = |sum: u32, part: usize| if joins { sum + part as u32 } else { sum.saturating_sub(part as u32) };
            (lease.keys, lease.key_bytes) = (count(lease.keys, 1), count(lease.key_bytes, key.len()));
            if lease.keys as usize > MAX_KEYS_AT_ONCE || lease.key_bytes as usize > MAX_LEASED_BYTES {
                let why =
                    format_args!("a lease has at most {MAX_KEYS_AT_ONCE} keys, of {MAX_LEASED_BYTES} bytes in all");
                return Err(Rejection::invalid(why));
            }
            self.context.put(&lease_key(id), codec::encode(&lease))?;
            if joins { self.context.put(&entry, Vec::new())? } else { self.context.delete(&entry) }
        }
        Ok(())
    }

    pub fn lease(&mut self, id: i64, keys_from: Option<Vec<u8>>) -> Result<Option<LeaseDetails>, Rejection> {
        let Some(lease) = self.load::<Lease>(&lease_key(id))? else { return Ok(None) };
        let left = lease.expiry.saturating_sub(self.clock()?.now(self.context.time())) / 1000;
        let (mut details, mut bytes) =
            (LeaseDetails { granted: lease.ttl, left: left as i64, keys: Vec::new(), next: None }, 0);
        if let Some(from) = keys_from {
            self.scan(&keys_prefix(id), &from, |key, _| {
                if bytes < MAX_PAGE_BYTES {
                    details.keys.push(key.into())
                } else {
                    details.next = Some(key.into())
                }
                bytes += 16 + key.len();
                details.next.is_none()
            });
        }
        Ok(Some(details))
    }

    pub fn leases(&mut self, from: u64) -> Vec<i64> {
        let mut ids = Vec::new();
        self.scan(b"l", &from.to_be_bytes(), |id, _| {
            ids.extend(id.try_into().map(i64::from_be_bytes));
            ids.len() < PAGE_LEASES
        });
        ids
    }

    pub fn expire_leases(&mut self) -> Result<(), Rejection> {
        let (before, time) = (self.clock()?, self.context.time());
        // An import that was cleared away may have left it.
        let Some(planned) = before.next_check.filter(|&planned| planned <= time) else { return Ok(()) };
        if self.meta.import.is_some() {
            // No holder can renew yet.
            return self.check_before(Clock { next_check: None, ..before }, OUTAGE);
        }
        let now = before.now(time);
        let grace = if time - planned > OUTAGE { now + OUTAGE } else { before.grace };
        let clock = Clock { shown: now, at: time, next_check: None, grace };
        self.context.put(CLOCK, codec::encode(&clock))?;

        let mut soonest = Vec::new();
        self.scan(b"x", &[], |key, _| {
            let place = key.split_first_chunk().and_then(|(expiry, id)| Some((*expiry, id.try_into().ok()?)));
            soonest.extend(
                place.map(|(expiry, id)| (Millis::from_be_bytes(expiry).max(clock.grace), i64::from_be_bytes(id))),
            );
            soonest.last().is_some_and(|&(expiry, _)| expiry <= now) && soonest.len() <= STEP_ENTRIES
        });
        let mut ended = 0;
        for (expiry, id) in soonest {
            if expiry > now || ended >= STEP_ENTRIES {
                return self.check_before(clock, expiry.saturating_sub(now));
            }
            ended += 1 + self.known(id)?.keys as usize;
            self.revoke(id)?;
        }
        Ok(())
    }
}
