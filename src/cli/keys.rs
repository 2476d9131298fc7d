//! `keygen`, `card` and `pubkey`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use clap::Args;
use quorate_client::entropy::random_bytes;
use quorate_types::crypto::{PublicKey, SecretKey};
use quorate_types::{Address, Addresses};
use serde_json::json;

use super::files::{CHECK_FOLDER, advise, load_card, load_key, require_absent, write_public};
use super::{Failure, Output};
use crate::config::Card;
use crate::config::layout::write_key;

#[derive(Args)]
pub struct Places {
    /// For a replica: where the other replicas reach it, over UDP
    #[arg(long, value_name = "HOST:PORT")]
    pub peers: Option<Address>,
    /// Where clients reach it [default: the next port]
    #[arg(long, value_name = "HOST:PORT", requires = "peers")]
    clients: Option<Address>,
}

impl Places {
    pub fn addresses(self) -> Result<Option<Addresses>, Failure> {
        let Some(peers) = self.peers else { return Ok(None) };
        let clients = self.clients.or_else(|| peers.next_port()).filter(|clients| *clients != peers);
        let clients =
            clients.ok_or(Failure::usage("clients need a port of their own", "Give another with --clients"))?;
        Ok(Some(Addresses { peers, clients }))
    }
}

/// A public key in hexadecimal, or else the path of a card.
pub fn key_or_card(text: &OsStr) -> Result<PublicKey, Failure> {
    let neither = |error| {
        Failure::at(
            Path::new(text),
            format!("there is no such card, and {error}"),
            "Give a .card file, or what `quorate pubkey` prints",
        )
    };
    match Path::new(text).exists() {
        true => Ok(load_card(Path::new(text))?.key),
        false => text.to_string_lossy().parse().map_err(neither),
    }
}

fn card_of(key_file: &Path) -> Result<PathBuf, Failure> {
    let card = key_file.with_extension("card");
    if card == key_file {
        return Err(Failure::at(key_file, "that is the name of its card", "End a key's name in .pem"));
    }
    require_absent(&card).map(|()| card)
}

#[derive(Args)]
pub struct Keygen {
    /// The file to write; its card goes beside it, as NAME.card, and neither is ever overwritten
    file: PathBuf,
    #[command(flatten)]
    places: Places,
}

impl Keygen {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        require_absent(&self.file)?;
        let (key, path, addresses) =
            (SecretKey::from_seed(random_bytes()), card_of(&self.file)?, self.places.addresses()?);
        write_key(&self.file, &key).map_err(advise(CHECK_FOLDER))?;
        write_card(&path, &Card { key: key.public(), addresses }, output)
    }
}

#[derive(Args)]
pub struct MakeCard {
    /// An ed25519 private key in PEM form; its card goes beside it, as NAME.card
    file: PathBuf,
    #[command(flatten)]
    places: Places,
}

impl MakeCard {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let card = Card { key: load_key(&self.file)?.public(), addresses: self.places.addresses()? };
        write_card(&card_of(&self.file)?, &card, output)
    }
}

fn write_card(path: &Path, card: &Card, output: Output) -> Result<(), Failure> {
    write_public(path, &card.to_toml())?;
    output.notice(format_args!("Hand over {}, which holds no secret. The key stays here.", path.display()));
    output.result(json!({"key": card.key.to_string(), "card_file": path.to_string_lossy()}), card.key.to_string())
}

#[derive(Args)]
pub struct Pubkey {
    /// An ed25519 private key in PEM form
    file: PathBuf,
}

impl Pubkey {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let key = load_key(&self.file)?.public().to_string();
        output.result(json!({"key": key}), &key)
    }
}
