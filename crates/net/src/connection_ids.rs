//! Connection ids that never repeat, since each one's reset token is fixed for as long as the replica's key.

use std::time::Duration;

use quinn_proto::{ConnectionId, ConnectionIdGenerator, InvalidCid};

const RANDOM_BYTES: usize = 12;
/// So that stray packets draw no reset.
const TAG_BYTES: usize = 4;

pub struct ConnectionIds(pub [u8; 32]);

impl ConnectionIds {
    fn starting_with(&self, random: &[u8]) -> ConnectionId {
        ConnectionId::new(&[random, &blake3::keyed_hash(&self.0, random).as_bytes()[..TAG_BYTES]].concat())
    }
}

impl ConnectionIdGenerator for ConnectionIds {
    fn generate_cid(&mut self) -> ConnectionId {
        let mut random = [0; RANDOM_BYTES];
        getrandom::fill(&mut random).expect("the operating system has a source of randomness");
        self.starting_with(&random)
    }

    fn validate(&self, id: &ConnectionId) -> Result<(), InvalidCid> {
        id.get(..RANDOM_BYTES).filter(|random| self.starting_with(random) == *id).map(drop).ok_or(InvalidCid)
    }

    fn cid_len(&self) -> usize {
        RANDOM_BYTES + TAG_BYTES
    }

    fn cid_lifetime(&self) -> Option<Duration> {
        None
    }
}
