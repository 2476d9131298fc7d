//! `module`.

mod local;
mod new;
mod run;

use std::path::{Path, PathBuf};

use clap::Subcommand;
pub use local::{LocalChain, Party};
use quorate_client::config::read_at_most;
use quorate_client::{Error, Operation};
use quorate_types::crypto::Digest;
use quorate_types::limits::MAX_MODULE_BYTES;
use quorate_types::message::ModuleName;
use quorate_wasm::Summary;
use serde_json::json;

use super::data::Caller;
use super::files::advise;
use super::runtime::on_one_thread;
use super::{Failure, Output};
use crate::render::module::{self, Module, ModuleEvent};
use crate::render::{quoted, time};

#[derive(Subcommand)]
pub enum ModuleCommand {
    /// Make a project that builds a module, with a counter to start from
    New(new::New),
    /// Say whether a file can be deployed, and print the digest that admins approve
    Check {
        #[arg(value_name = "FILE.wasm")]
        file: PathBuf,
    },
    /// Run a module's operations with no cluster, and show their results, logs and fuel
    Run(run::Run),
    /// List the cluster's modules
    List(Caller),
    /// Print what a module has told you
    Events {
        name: ModuleName,
        /// The number of the first
        #[arg(long, default_value_t = 1, value_name = "NUMBER")]
        from: u64,
        #[command(flatten)]
        caller: Caller,
    },
}

/// One that follows the rules, and that this program has compiled.
pub struct ModuleFile {
    pub bytes: Vec<u8>,
    pub digest: Digest,
    summary: Summary,
}

impl ModuleFile {
    pub fn load(path: &Path) -> Result<Self, Failure> {
        const NEXT: &str = "Give a .wasm file such as a project from `quorate module new` builds";
        let bytes = read_at_most(path, MAX_MODULE_BYTES).map_err(advise(NEXT))?;
        let refused = |why| Failure::no(format_args!("{} cannot be a module: {why}", path.display()), NEXT);
        Ok(Self { summary: quorate_wasm::check(&bytes).map_err(refused)?, digest: Digest::sha256(&bytes), bytes })
    }
}

impl ModuleCommand {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::New(new) => new.run(output),
            Self::Check { file } => check(&ModuleFile::load(&file)?, output),
            Self::Run(run) => run.run(output),
            Self::List(caller) => on_one_thread(list(caller, output)),
            Self::Events { name, from, caller } => on_one_thread(events(name, from, caller, output)),
        }
    }
}

fn check(ModuleFile { bytes, digest, summary }: &ModuleFile, output: Output) -> Result<(), Failure> {
    let (exports, fuel) = (Vec::from_iter(summary.exports.iter().map(|export| export.name())), summary.start_fuel);
    let plain = format!(
        "It can be deployed. Its SHA-256 is {digest}.\nIt has {} bytes, exports {}, and takes {fuel} fuel to start.",
        bytes.len(),
        exports.join(", ")
    );
    output.result(
        json!({"digest": digest.to_string(), "bytes": bytes.len(), "exports": exports, "start_fuel": fuel}),
        plain,
    )
}

async fn list(caller: Caller, output: Output) -> Result<(), Failure> {
    let reply = caller.run(Operation::modules()).await?;
    let json = json!({"modules": Vec::from_iter(reply.result.iter().copied().map(Module::from))});
    output.page(&reply, json, reply.result.iter().map(module::in_words), None)
}

async fn events(name: ModuleName, from: u64, caller: Caller, output: Output) -> Result<(), Failure> {
    let id = caller.client()?.module(name).await?.application;
    let reply = caller.run(Operation::raw_events(id, from)).await?;
    let mut next = reply.result.last().map(|last| last.number + 1);
    if let Some(from) = next {
        let more = caller.client()?.run(Operation::raw_events(id, from)).await.map_err(Error::of_read)?.result;
        next.take_if(|_| more.is_empty());
    }
    let json = json!({"events": Vec::from_iter(reply.result.iter().cloned().map(ModuleEvent::from)), "next": next});
    let lines =
        reply.result.iter().map(|event| format!("{}  {}  {}", event.number, time(event.time), quoted(&event.data)));
    output.page(&reply, json, lines, next.map(|next| next.to_string()))
}
