//! A card: a public key to hand over, and for a replica where it will listen.

use std::path::Path;

use quorate_client::config::cluster::Key;
use quorate_client::config::{ConfigError, read_text};
use quorate_types::crypto::PublicKey;
use quorate_types::document::{self, FORMAT};
use quorate_types::{Address, Addresses};
use serde::{Deserialize, Serialize};

const KIND: &str = "card";

#[derive(Clone)]
pub struct Card {
    pub key: PublicKey,
    pub addresses: Option<Addresses>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CardFile {
    kind: String,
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
        let CardFile { key, peers, clients, .. } = document::from_toml(text, KIND)?;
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
        let body = toml::to_string(&CardFile { kind: KIND.into(), format: FORMAT, key: Key(self.key), peers, clients });
        format!("# A Quorate card. It holds no secret.\n{}", body.expect("every field has a TOML form"))
    }
}
