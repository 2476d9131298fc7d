//! `completions`, and the hidden `manual`, which packaging runs.

use std::path::PathBuf;

use clap::{Args, CommandFactory};

use super::files::cannot_write;
use super::{Cli, Failure, Output};

#[derive(Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<(), Failure> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "quorate", &mut script);
        Output { json: false }.line(&(), script).map(drop)
    }
}

#[derive(Args)]
pub struct Manual {
    /// An existing folder, for one page for each command
    dir: PathBuf,
}

impl Manual {
    pub fn run(self) -> Result<(), Failure> {
        clap_mangen::generate_to(Cli::command(), &self.dir).map_err(cannot_write(&self.dir))
    }
}
