//! `completions`, and the hidden `manual`, which packaging runs.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::files::cannot_write;
use super::{Failure, Output, grammar};

#[derive(Args)]
pub struct Completions {
    /// The shell that will load it
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut grammar(), "quorate", &mut script);
        output.result(json!({"script": String::from_utf8_lossy(&script)}), &script)
    }
}

#[derive(Args)]
pub struct Manual {
    /// An existing folder, for one page for each command
    dir: PathBuf,
}

impl Manual {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        clap_mangen::generate_to(grammar(), &self.dir).map_err(cannot_write(&self.dir))?;
        output.done(json!({}))
    }
}
