//! Reads and writes the files that people name, with advice for when that fails.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use quorate_client::config::{Cluster, ConfigError};
use quorate_types::Addresses;
use quorate_types::crypto::SecretKey;

use super::Failure;
use super::output_file::{OutputFile, is_stream};
use crate::config::layout::READABLE;
use crate::config::{Card, NodeConfig, layout};

pub const CHECK_PATH: &str = "Check the path, and that this user may read it";
pub const CHECK_FOLDER: &str = "Check that the folder exists and has room, and that this user may write in it";
pub const GIVE_CLUSTER: &str = "Give the cluster.toml that `quorate init` or `quorate genesis` wrote";
pub const ANOTHER_NAME: &str = "Choose another name, or move it away";

pub fn advise(next: impl Display) -> impl Fn(ConfigError) -> Failure {
    move |error| Failure::usage(error, &next)
}

pub fn cannot_write<E: Display>(path: &Path) -> impl Fn(E) -> Failure {
    move |error| Failure::at(path, format!("cannot write it: {error}"), CHECK_FOLDER)
}

pub fn load_cluster(path: &Path) -> Result<Cluster, Failure> {
    Cluster::load(path).map_err(advise(GIVE_CLUSTER))
}

pub fn load_key(path: &Path) -> Result<SecretKey, Failure> {
    quorate_client::config::load_key(path).map_err(advise(
        "It takes an ed25519 key, such as `quorate keygen` writes, with its passphrase or PIN if it has one",
    ))
}

pub fn load_node(path: &Path) -> Result<NodeConfig, Failure> {
    NodeConfig::load(path)
        .map_err(advise("Correct that, or give a node.toml from `quorate init` or `quorate node init`"))
}

pub fn load_card(path: &Path) -> Result<Card, Failure> {
    Card::load(path).map_err(advise("Give a .card file that `quorate keygen` or `quorate card` wrote"))
}

pub fn load_member_card(path: &Path) -> Result<(Card, Addresses), Failure> {
    let card = load_card(path)?;
    let mend = "Its owner makes a replica's card with: quorate card KEY --peers HOST:PORT";
    let addresses = card.addresses.clone().ok_or_else(|| Failure::at(path, "it has no address", mend))?;
    Ok((card, addresses))
}

pub fn read_text(path: &Path) -> Result<String, Failure> {
    quorate_client::config::read_text(path).map_err(advise(CHECK_PATH))
}

pub fn require_absent(path: &Path) -> Result<(), Failure> {
    if is_stream(path) { Ok(()) } else { layout::require_absent(path).map_err(advise(ANOTHER_NAME)) }
}

pub fn write_public(path: &Path, text: &str) -> Result<(), Failure> {
    write_new(path, text, READABLE)
}

pub fn write_new(path: &Path, text: &str, mode: u32) -> Result<(), Failure> {
    require_absent(path).and_then(|()| OutputFile::begin_new(path, mode)?.finish_with(text))
}

/// For a command that is printed to be pasted.
pub fn quoted(path: impl Into<PathBuf>) -> String {
    match path.into().into_os_string().into_string() {
        Ok(text) => shlex::try_quote(&text).expect("a path holds no NUL").into_owned(),
        Err(bytes) => format!("$'{}'", bytes.as_encoded_bytes().escape_ascii()),
    }
}

/// The same for users' text, which must not steer a terminal either.
pub fn pasteable(text: &[u8]) -> String {
    format!("$'{}'", text.escape_ascii())
}
