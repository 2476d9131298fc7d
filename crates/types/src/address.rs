//! Where a replica listens.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::codec;
use crate::limits::MAX_ADDRESS_BYTES;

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

    pub fn host(&self) -> &str {
        self.0.rsplit_once(':').expect("it was checked").0
    }

    pub fn next_port(&self) -> Option<Self> {
        format!("{}:{}", self.host(), self.port().checked_add(1)?).parse().ok()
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
        // Whether an address decodes decides a result, so this must not depend on the standard library's parser.
        let made_of = |text: &str, is_plain: fn(&u8) -> bool, marks: &[u8]| {
            !text.is_empty() && text.bytes().all(|byte| is_plain(&byte) || marks.contains(&byte))
        };
        let is_host = |host: &str| match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(ipv6) => made_of(ipv6, u8::is_ascii_hexdigit, b":.%"),
            None => made_of(host, u8::is_ascii_alphanumeric, b"-._"),
        };
        let text = text.trim();
        let parts =
            text.rsplit_once(':').filter(|(host, port)| is_host(host) && made_of(port, u8::is_ascii_digit, b""));
        match parts.and_then(|(_, port)| port.parse::<u16>().ok()) {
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
