//! A card: a public key to hand over, and for a replica where it will listen.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cluster::Key;
use super::{ConfigError, check_format, read_text};
use crate::crypto::PublicKey;
use crate::types::{Address, Addresses};

const FORMAT: u32 = 1;

#[derive(Clone)]
pub struct Card {
    pub key: PublicKey,
    pub addresses: Option<Addresses>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CardFile {
    format: u32,
    key: Key,
    peers: Option<Address>,
    clients: Option<Address>,
}

impl Card {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read_text(path)?).map_err(|cause| ConfigError::at(path, cause))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        // A parser's error would quote the secret.
        if text.contains("PRIVATE KEY") {
            return Err("it is a private key, which must stay on its host. Hand over its card: quorate card KEY".into());
        }
        let CardFile { format, key, peers, clients } =
            toml::from_str(text).map_err(|error| error.to_string().trim_end().to_owned())?;
        check_format(format, FORMAT)?;
        if peers.is_some() != clients.is_some() {
            return Err("a replica's card has both peers and clients, and any other has neither".into());
        }
        Ok(Self { key: key.0, addresses: peers.zip(clients).map(|(peers, clients)| Addresses { peers, clients }) })
    }

    /// Of a replica's card.
    pub fn load_member(path: &Path) -> Result<(PublicKey, Addresses), ConfigError> {
        let Self { key, addresses } = Self::load(path)?;
        let cause = "it has no address. Its owner makes a replica's card with: quorate card KEY --peers HOST:PORT";
        Ok((key, addresses.ok_or_else(|| ConfigError::at(path, cause))?))
    }

    pub fn to_toml(&self) -> String {
        let (peers, clients) = self.addresses.clone().map(|both| (both.peers, both.clients)).unzip();
        let body = toml::to_string(&CardFile { format: FORMAT, key: Key(self.key), peers, clients });
        format!("# A Quorate card. It holds no secret.\n{}", body.expect("every field has a TOML form"))
    }
}
