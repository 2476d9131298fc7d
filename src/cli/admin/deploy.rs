//! Uploads a module, and deploys it as soon as the replicas have had time to compile it.

use std::time::{Duration, Instant};

use quorate_client::{Client, Error, Operation, Reply};
use quorate_types::limits::{COMPILED_BYTES_PER_MILLI, MAX_MODULE_BYTES, MODULE_PART_BYTES};
use quorate_types::message::{Module, ModulePart};
use serde_json::json;

use crate::cli::data::Caller;
use crate::cli::module::ModuleFile;
use crate::cli::{Failure, Output, progress};
use crate::render::module;

const POLL: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_millis((MAX_MODULE_BYTES / COMPILED_BYTES_PER_MILLI) as u64);

pub async fn upload(client: &Client, file: &ModuleFile) -> Result<(), Error> {
    let bar = progress::counting("parts", file.bytes.len().div_ceil(MODULE_PART_BYTES) as u64);
    for part in ModulePart::all_of(&file.bytes) {
        client.run(Operation::upload(part)).await?;
        bar.inc(1);
    }
    Ok(())
}

/// A refusal as too soon has changed nothing, so the same approvals serve again.
pub async fn when_compiled<T: Clone>(caller: &Caller, enactment: Operation<T>) -> Result<Reply<T>, Failure> {
    let deadline = Instant::now() + LONGEST_WAIT + caller.target.timeout;
    loop {
        match caller.run(enactment.clone()).await {
            Err(failure) if failure.is_refusal("compiling") && Instant::now() < deadline => {
                tokio::time::sleep(POLL).await
            }
            outcome => return outcome,
        }
    }
}

pub fn show(reply: &Reply<Module>, output: Output) -> Result<(), Failure> {
    output.reply(
        reply,
        json!(module::Module::from(reply.result)),
        format!("Done: {}.", module::in_words(&reply.result)),
    )
}
