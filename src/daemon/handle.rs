//! Lets whichever thread has an input take the node's next turn itself.
//!
//! A request passes through the node about ten times on each replica, and waking a thread of its own
//! each time would cost more than the turns do.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use quorate_client::clock::unix_time;
use quorate_types::{Millis, until_next_tick};

use super::DaemonError;
use super::driver::{Driver, DriverEvent};
use super::watchdog::Watchdog;

/// How often to look whether a hand-over has finished.
const STOPPING_POLL: Duration = Duration::from_millis(5);
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(1);

type Ending = Result<(), DaemonError>;

#[derive(Clone)]
pub struct ReplicaHandle {
    /// Unset until the stores are open, and empty once the node has stopped.
    driver: Arc<OnceLock<Mutex<Option<Driver>>>>,
    endings: Sender<Ending>,
}

impl ReplicaHandle {
    pub fn new() -> (Self, Receiver<Ending>) {
        let (endings, receiver) = mpsc::channel();
        (Self { driver: Arc::default(), endings }, receiver)
    }

    /// It waits for the turn before, so it is not for the threads that drive QUIC.
    pub fn take_turn(&self, wake: DriverEvent) {
        let mut driver = self.lock();
        if let Some(Err(error)) = driver.as_mut().map(|driver| driver.take(wake)) {
            *driver = None;
            let _ = self.endings.send(Err(error));
        }
    }

    pub fn ask_to_stop(&self) {
        let _ = self.endings.send(Ok(()));
    }

    /// Seats the node, and keeps its time until it is asked to stop or fails.
    pub fn run(&self, driver: Driver, tick: Duration, mut watchdog: Watchdog, endings: &Receiver<Ending>) -> Ending {
        self.driver.get_or_init(|| Mutex::new(Some(driver)));
        let mut disk_is_low = None;
        let ending = loop {
            // Missed ticks are not made up: after a pause of this process, nobody else has been slow.
            self.take_turn(DriverEvent::Tick { disk_is_low });
            if let Err(error) = watchdog.keep() {
                break Err(error);
            }
            disk_is_low = Some(watchdog.disk_is_low);
            match endings.recv_timeout(until_tick(tick)) {
                Err(RecvTimeoutError::Timeout) => {}
                ending => break ending.unwrap_or(Ok(())),
            }
        };
        let _ = sd_notify::notify(&[sd_notify::NotifyState::Stopping]);
        self.take_turn(DriverEvent::Stop);
        let deadline = Instant::now() + HAND_OVER_TIMEOUT;
        while self.lock().as_ref().is_some_and(Driver::is_handing_over) && Instant::now() < deadline {
            std::thread::sleep(STOPPING_POLL);
        }
        *self.lock() = None;
        ending.and(endings.try_iter().collect())
    }

    fn lock(&self) -> MutexGuard<'_, Option<Driver>> {
        self.driver.wait().lock().expect("a panic ends the process")
    }
}

fn until_tick(tick: Duration) -> Duration {
    Duration::from_millis(until_next_tick(tick.as_millis() as Millis, unix_time()))
}
