//! Decides which handshakes to spend time on. Each costs about as much as twenty signatures.
//!
//! Members' addresses draw on nothing that strangers share, so no flood keeps a peer from connecting.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::rate_limiter::RateLimiter;

/// A caller gets 100 a second, and all strangers together 400, after a burst of ten seconds' worth.
const CALLER_COST: Duration = Duration::from_millis(10);
const STRANGER_COST: Duration = Duration::from_micros(2500);
/// So a caller whose key is unknown gets five a second.
const FAILURE_COST: Duration = Duration::from_millis(190);
const BURST: Duration = Duration::from_secs(10);
/// Beyond 20 a second, callers must first show that their address is not forged.
const UNPROVEN_COST: Duration = Duration::from_millis(50);
const MAX_AT_ONCE_FOR_CALLER: usize = 64;
const MAX_AT_ONCE_FOR_STRANGERS: usize = 256;
const MAX_CALLERS: usize = 8192;
const MAX_RESERVED: usize = 1024;

pub enum Admission {
    Granted(HandshakePermit),
    MustProveAddress,
    Denied,
}

/// For as long as the handshake lasts.
pub struct HandshakePermit {
    rate: Arc<RateLimiter>,
    _place: OwnedSemaphorePermit,
    _among_strangers: Option<Box<HandshakePermit>>,
}

impl HandshakePermit {
    pub fn came_to_nothing(&self) {
        self.rate.charge(FAILURE_COST);
    }
}

struct Quota {
    rate: Arc<RateLimiter>,
    at_once: Arc<Semaphore>,
}

impl Quota {
    fn new(at_once: usize) -> Self {
        Self { rate: Arc::new(RateLimiter::new(BURST)), at_once: Arc::new(Semaphore::new(at_once)) }
    }

    fn draw(&self, cost: Duration) -> Option<HandshakePermit> {
        let place = self.at_once.clone().try_acquire_owned().ok().filter(|_| self.rate.admits(cost))?;
        Some(HandshakePermit { rate: self.rate.clone(), _place: place, _among_strangers: None })
    }
}

pub struct HandshakeLimiter {
    unproven: Quota,
    strangers: Quota,
    lists: Mutex<Lists>,
}

#[derive(Default)]
struct Lists {
    callers: HashMap<IpAddr, Quota>,
    reserved: HashSet<IpAddr>,
}

/// One host often has a whole IPv6 /64.
fn caller(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Default for HandshakeLimiter {
    fn default() -> Self {
        let strangers = Quota::new(MAX_AT_ONCE_FOR_STRANGERS);
        Self { unproven: Quota::new(MAX_AT_ONCE_FOR_CALLER), strangers, lists: Mutex::default() }
    }
}

impl HandshakeLimiter {
    /// For a member's address.
    pub fn reserve(&self, address: IpAddr) {
        let reserved = &mut self.lists().reserved;
        if reserved.len() < MAX_RESERVED {
            reserved.insert(caller(address));
        }
    }

    /// A forged address must not use up its true owner's quota, so only a proven one is charged.
    pub fn admit(&self, address: IpAddr, proven: bool) -> Admission {
        if !proven {
            let place = self.unproven.draw(UNPROVEN_COST);
            return place.map_or(Admission::MustProveAddress, Admission::Granted);
        }
        let (Lists { callers, reserved }, address) = (&mut *self.lists(), caller(address));
        let stranger = !reserved.contains(&address);
        if stranger && (!self.strangers.rate.debt().is_zero() || self.strangers.at_once.available_permits() == 0) {
            return Admission::Denied;
        }
        if callers.len() >= MAX_CALLERS {
            callers.retain(|_, quota| !quota.rate.is_clear());
        }
        let own = callers.entry(address).or_insert_with(|| Quota::new(MAX_AT_ONCE_FOR_CALLER)).draw(CALLER_COST);
        let places = own.and_then(|own| match stranger {
            true => {
                Some(HandshakePermit { _among_strangers: Some(Box::new(self.strangers.draw(STRANGER_COST)?)), ..own })
            }
            false => Some(own),
        });
        places.map_or(Admission::Denied, Admission::Granted)
    }

    fn lists(&self) -> MutexGuard<'_, Lists> {
        self.lists.lock().expect("nothing panics while it is held")
    }
}
