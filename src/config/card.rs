//! A card: a public key to hand over, and for a replica where it will listen.

use std::path::Path;

use quorate_client::config::cluster::Key;
use quorate_client::config::{ConfigError, key_file, read_text};
use quorate_types::crypto::PublicKey;
use quorate_types::document::{self, FORMAT};
use quorate_types::{Address, Addresses, Name, Names};
use serde::{Deserialize, Serialize};

const KIND: &str = "card";

#[derive(Clone)]
pub struct Card {
    pub key: PublicKey,
    pub name: Option<Name>,
    pub addresses: Option<Addresses>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CardFile {
    kind: String,
    format: u32,
    name: Option<Name>,
    key: Key,
    peers: Option<Address>,
    clients: Option<Address>,
}

impl Card {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read_text(path)?).map_err(|cause| ConfigError::at(path, cause))
    }

    /// A public key as OpenSSL or OpenSSH writes it is a card with nothing else on it.
    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(key) = key_file::public_key_in(text) {
            return key.map(Self::of);
        }
        let CardFile { key, name, peers, clients, .. } = document::from_toml(text, KIND)?;
        if peers.is_some() != clients.is_some() {
            return Err("a replica's card has both peers and clients, and any other has neither".into());
        }
        Ok(Self {
            key: key.0,
            name,
            addresses: peers.zip(clients).map(|(peers, clients)| Addresses { peers, clients }),
        })
    }

    pub fn of(key: PublicKey) -> Self {
        Self { key, name: None, addresses: None }
    }

    pub fn names<'a>(cards: impl IntoIterator<Item = &'a Self>) -> Names {
        cards.into_iter().filter_map(|card| Some((card.key, card.name.clone()?))).collect()
    }

    pub fn to_toml(&self) -> String {
        let (peers, clients) = self.addresses.clone().map(|both| (both.peers, both.clients)).unzip();
        let body = toml::to_string(&CardFile {
            kind: KIND.into(),
            format: FORMAT,
            name: self.name.clone(),
            key: Key(self.key),
            peers,
            clients,
        });
        format!("# A Quorate card. It holds no secret.\n{}", body.expect("every field has a TOML form"))
    }
}
