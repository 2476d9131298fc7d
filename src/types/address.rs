//! Where a replica listens.

use std::fmt;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::str::FromStr;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use super::codec;
use super::limits::MAX_ADDRESS_BYTES;

/// `HOST:PORT`. It holds no character that could steer a terminal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(String);

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Addresses {
    pub peers: Address,
    pub clients: Address,
}

impl Address {
    pub fn loopback(port: u16) -> Self {
        Self(format!("127.0.0.1:{port}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn port(&self) -> u16 {
        self.0.rsplit(':').next().and_then(|port| port.parse().ok()).expect("it was checked")
    }

    pub fn next_port(&self) -> Option<Self> {
        format!("{}:{}", self.0.rsplit_once(':')?.0, self.port().checked_add(1)?).parse().ok()
    }
}

impl Addresses {
    /// The first address that is given twice.
    pub fn repeated<'a>(list: impl Iterator<Item = &'a Self>) -> Option<&'a Address> {
        let mut seen = std::collections::BTreeSet::new();
        list.flat_map(|both| [&both.peers, &both.clients]).find(|address| !seen.insert(*address))
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let is_name =
            |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let named_port = || text.rsplit_once(':').filter(|(host, _)| is_name(host))?.1.parse::<u16>().ok();
        match text.parse::<SocketAddr>().map(|address| address.port()).ok().or_else(named_port) {
            Some(1..) if text.len() <= MAX_ADDRESS_BYTES => Ok(Self(text.to_owned())),
            _ => Err("an address is HOST:PORT, such as 10.0.0.1:7100, [::1]:7100 or node.example.org:7100"),
        }
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl BorshDeserialize for Address {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        let text = String::deserialize_reader(reader)?;
        text.parse().ok().filter(|address: &Self| address.0 == text).ok_or_else(|| codec::refuse("not an address"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
