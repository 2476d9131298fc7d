//! `keygen` and `pubkey`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{Failure, Output};
use crate::config::layout::write_key;
use crate::config::load_key;
use crate::crypto::SecretKey;
use crate::system::random_bytes;

#[derive(Args)]
pub struct Keygen {
    /// The file to write; it is never overwritten
    file: PathBuf,
}

impl Keygen {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let key = SecretKey::from_seed(random_bytes());
        write_key(&self.file, &key)?;
        show(&key, output)
    }
}

#[derive(Args)]
pub struct Pubkey {
    /// An ed25519 private key in PEM form
    file: PathBuf,
}

impl Pubkey {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        show(&load_key(self.file)?, output)
    }
}

fn show(key: &SecretKey, output: Output) -> Result<(), Failure> {
    output.result(json!({"key": key.public().to_string()}), key.public().to_string())
}
