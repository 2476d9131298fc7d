//! Reads and writes the files that people name, with advice for when that fails.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use quorate_client::config::{Cluster, ConfigError};
use quorate_types::Addresses;
use quorate_types::crypto::{PublicKey, SecretKey};

use super::Failure;
use crate::config::{Card, NodeConfig, layout};

pub const CHECK_PATH: &str = "Check the path, and that this user may read it";
pub const CHECK_FOLDER: &str = "Check that the folder exists and has room, and that this user may write in it";
pub const ANOTHER_NAME: &str = "Choose another name, or move it away";

pub fn advise(next: impl Display) -> impl Fn(ConfigError) -> Failure {
    move |error| Failure::usage(error, &next)
}

pub fn cannot_write<E: Display>(path: &Path) -> impl Fn(E) -> Failure {
    move |error| Failure::at(path, format!("cannot write it: {error}"), CHECK_FOLDER)
}

pub fn load_cluster(path: &Path) -> Result<Cluster, Failure> {
    Cluster::load(path).map_err(advise("Give the cluster.toml that `quorate init` or `quorate genesis` wrote"))
}

pub fn load_key(path: &Path) -> Result<SecretKey, Failure> {
    quorate_client::config::load_key(path)
        .map_err(advise("Give a .pem file that `quorate init` or `quorate keygen` wrote"))
}

pub fn load_node(path: &Path) -> Result<NodeConfig, Failure> {
    NodeConfig::load(path)
        .map_err(advise("Correct that, or give a node.toml from `quorate init` or `quorate node init`"))
}

pub fn load_card(path: &Path) -> Result<Card, Failure> {
    Card::load(path).map_err(advise("Give a .card file that `quorate keygen` or `quorate card` wrote"))
}

pub fn load_member_card(path: &Path) -> Result<(PublicKey, Addresses), Failure> {
    Card::load_member(path).map_err(advise("Give a .card file from `quorate keygen --peers HOST:PORT`"))
}

pub fn read_text(path: &Path) -> Result<String, Failure> {
    quorate_client::config::read_text(path).map_err(advise(CHECK_PATH))
}

pub fn require_absent(path: &Path) -> Result<(), Failure> {
    layout::require_absent(path).map_err(advise(ANOTHER_NAME))
}

pub fn write_public(path: &Path, text: &str) -> Result<(), Failure> {
    layout::write_public(path, text).map_err(advise(CHECK_FOLDER))
}

/// For a command that is printed to be pasted.
pub fn quoted(path: impl Into<PathBuf>) -> String {
    match path.into().into_os_string().into_string() {
        Ok(text) => shlex::try_quote(&text).expect("a path holds no NUL").into_owned(),
        Err(bytes) => format!("$'{}'", bytes.as_encoded_bytes().escape_ascii()),
    }
}
