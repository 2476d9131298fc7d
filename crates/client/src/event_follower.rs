//! Streams a party's ledger events.

use std::collections::VecDeque;
use std::time::Duration;

use quorate_app::ledger::{Event, MAX_PAGE_ENTRIES};
use quorate_types::crypto::PublicKey;

use crate::{Client, Error, Operation};

const POLL: Duration = Duration::from_millis(200);

/// Ledger events in order of number, with no gap and no repeat. [`Client::follow_events`] makes one.
#[derive(Debug)]
pub struct EventFollower {
    client: Client,
    party: Option<PublicKey>,
    /// The first that has not been fetched.
    next: u64,
    ready: VecDeque<Event>,
}

impl Client {
    /// This party's ledger events, from this number on. An auditor may name another party.
    pub fn follow_events(&self, party: Option<PublicKey>, from: u64) -> EventFollower {
        EventFollower { client: self.clone(), party, next: from.max(1), ready: VecDeque::new() }
    }
}

impl EventFollower {
    /// Waits for as long as it takes, through idleness and outages. Dropping the future loses no event.
    ///
    /// It fails when the key may no longer read them.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            match self.next_if_any().await {
                Ok(Some(event)) => return Ok(event),
                Err(error) if !error.is_outage() => return Err(error),
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// `None` if there is no newer event just now.
    pub async fn next_if_any(&mut self) -> Result<Option<Event>, Error> {
        self.check().await.map(|()| self.ready.pop_front())
    }

    /// Fails now, and not at the first event, if the cluster is out of reach or will not serve this stream.
    #[doc(hidden)]
    pub async fn check(&mut self) -> Result<(), Error> {
        if self.ready.is_empty() {
            let page = self.client.run(Operation::events(self.party, self.next, MAX_PAGE_ENTRIES)).await;
            self.ready = page.map_err(Error::of_read)?.result.into();
            self.next = self.ready.back().map_or(self.next, |last| last.number + 1);
        }
        Ok(())
    }
}
