//! `keygen`, `card` and `pubkey`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use clap::Args;
use quorate_client::config::{key_file, variable};
use quorate_client::entropy::random_bytes;
use quorate_types::crypto::SecretKey;
use quorate_types::{Address, Addresses, Name};
use serde_json::json;

use super::files::{advise, load_card, load_key, require_absent, write_new, write_public};
use super::output_file::{PRIVATE, is_stream};
use super::{Failure, Output};
use crate::config::Card;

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
pub fn key_or_card(text: &OsStr) -> Result<Card, Failure> {
    let neither = |error| {
        Failure::at(
            Path::new(text),
            format!("there is no such card, and {error}"),
            "Give a .card file, or what `quorate pubkey` prints",
        )
    };
    match Path::new(text).exists() || text == "-" {
        true => load_card(Path::new(text)),
        false => text.to_string_lossy().parse().map(Card::of).map_err(neither),
    }
}

/// What a card says beside its key, and where it goes.
#[derive(Args)]
struct CardFlags {
    /// What people call its holder, such as "North Bank"
    #[arg(long)]
    name: Option<Name>,
    #[command(flatten)]
    places: Places,
    /// The card to write [default: beside the key, as NAME.card]
    #[arg(long, value_name = "FILE")]
    card: Option<PathBuf>,
}

impl CardFlags {
    /// `None` if the key is no file, and no other place is given.
    fn path(&self, key_file: &Path) -> Result<Option<PathBuf>, Failure> {
        let is_file = !is_stream(key_file) && key_file::as_uri(key_file).is_none();
        match self.card.clone().or_else(|| is_file.then(|| key_file.with_extension("card"))) {
            Some(card) if is_file && card == key_file => {
                Err(Failure::at(key_file, "that is the name of its card", "End a key's name in .pem"))
            }
            card => card.iter().try_for_each(|card| require_absent(card)).map(|()| card),
        }
    }

    fn for_key(self, key: &SecretKey) -> Result<Card, Failure> {
        Ok(Card { key: key.public(), name: self.name, addresses: self.places.addresses()? })
    }
}

#[derive(Args)]
pub struct Keygen {
    /// The file to write; neither it nor its card is ever overwritten
    file: PathBuf,
    /// Encrypt the key, with a passphrase from the terminal or from QUORATE_PASSPHRASE_FILE
    #[arg(long)]
    encrypt: bool,
    #[command(flatten)]
    card: CardFlags,
}

impl Keygen {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        if key_file::as_uri(&self.file).is_some() {
            return Err(Failure::usage(
                "a key in a token is made with the token's own tool",
                "Then run: quorate card URI",
            ));
        }
        require_absent(&self.file)?;
        let (key, path) = (SecretKey::from_seed(random_bytes()), self.card.path(&self.file)?);
        let card = self.card.for_key(&key)?;
        let text =
            if self.encrypt { key_file::encrypted_pem(&key, &new_passphrase(&self.file)?) } else { key.to_pem() };
        write_new(&self.file, &text, PRIVATE)?;
        write_card(path.as_deref(), &card, output)
    }
}

/// It is asked for twice, since a slip would lose the key.
fn new_passphrase(key: &Path) -> Result<String, Failure> {
    let ask = || key_file::passphrase(key).map_err(advise("Nothing was written"));
    let first = ask()?;
    if !first.is_empty() && (variable(key_file::PASSPHRASE_FILE).is_some() || ask()? == first) {
        return Ok(first);
    }
    Err(Failure::usage("the passphrase is empty, or was not the same twice", "Nothing was written"))
}

#[derive(Args)]
pub struct MakeCard {
    /// An ed25519 private key, or a pkcs11: URI
    file: PathBuf,
    #[command(flatten)]
    card: CardFlags,
}

impl MakeCard {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let (key, path) = (load_key(&self.file)?, self.card.path(&self.file)?);
        write_card(Some(&path.unwrap_or("-".into())), &self.card.for_key(&key)?, output)
    }
}

fn write_card(path: Option<&Path>, card: &Card, output: Output) -> Result<(), Failure> {
    path.iter().try_for_each(|path| write_public(path, &card.to_toml()))?;
    if let Some(path) = path.filter(|path| !is_stream(path)) {
        output.notice(format_args!("Hand over {}, which holds no secret. The key stays here.", path.display()));
    }
    output.result(
        json!({"key": card.key.to_string(), "card_file": path.map(Path::to_string_lossy)}),
        card.key.to_string(),
    )
}

#[derive(Args)]
pub struct Pubkey {
    /// An ed25519 private key, or a pkcs11: URI
    file: PathBuf,
}

impl Pubkey {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let key = load_key(&self.file)?.public().to_string();
        output.result(json!({"key": key}), &key)
    }
}
