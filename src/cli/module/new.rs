//! `module new`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::json;

use crate::cli::files::{cannot_write, quoted, require_absent, write_public};
use crate::cli::{Failure, Output};

const IGNORED: &str = "/module.wasm\n/node_modules\n/target\n*.o\n";

#[derive(Args)]
pub struct New {
    /// It is made if it is not there, and no file in it is overwritten
    folder: PathBuf,
    /// What the module is written in
    #[arg(long, value_enum, default_value = "rust")]
    language: Language,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Rust,
    Assemblyscript,
    C,
}

macro_rules! template {
    ($language:literal: $($file:literal),*) => {
        &[$(($file, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/sdk/guest/", $language, "/", $file)))),*]
    };
}

impl Language {
    /// The first is the one to edit.
    fn files(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Rust => {
                template!("rust": "src/lib.rs", "src/quorate.rs", "Makefile", "Cargo.toml", ".cargo/config.toml")
            }
            Self::Assemblyscript => template!(
                "assemblyscript": "assembly/index.ts", "assembly/quorate.ts", "Makefile", "package.json", "asconfig.json"
            ),
            Self::C => template!("c": "module.c", "quorate.h", "Makefile"),
        }
    }
}

impl New {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let files = self.language.files().iter().chain(&[(".gitignore", IGNORED)]);
        let files = Vec::from_iter(files.map(|(name, text)| (self.folder.join(name), text)));
        files.iter().try_for_each(|(path, _)| require_absent(path))?;
        for (path, text) in &files {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(cannot_write(path))?;
            write_public(path, text)?;
        }
        let plain = format!(
            "Wrote a counter in {}. To build it and try it:\n  make -C {}\n  quorate module run {} 'add 5' get",
            files[0].0.display(),
            quoted(&self.folder),
            quoted(self.folder.join("module.wasm")),
        );
        output.result(json!({"files": Vec::from_iter(files.iter().map(|(path, _)| path.to_string_lossy()))}), plain)
    }
}
