//! `backup save --node`.

use std::io::{self, Write};
use std::path::Path;

use quorate_app::Applications;
use quorate_replica::execution::StoreError;

use super::source::Source;
use super::{Series, check, report};
use crate::backup::Salvage;
use crate::cli::output_file::{OutputFile, is_stream};
use crate::cli::{Failure, Output, files};
use crate::store::{DataDir, StateStore, VoteStore};

enum Unsaved {
    DataDir(StoreError),
    File(Failure),
}

impl From<StoreError> for Unsaved {
    fn from(error: StoreError) -> Self {
        Self::DataDir(error)
    }
}

fn cannot_copy(error: io::Error) -> Failure {
    Failure::usage(format!("cannot keep a copy to check: {error}"), "Set TMPDIR to a folder with room for the backup")
}

pub fn save(
    path: &Path,
    node: &Path,
    with_chain: bool,
    applications: Applications,
    output: Output,
) -> Result<(), Failure> {
    let (config, mut output_file) = (files::load_node(node)?, OutputFile::begin_binary(path)?);
    // A stream cannot be read back, to say what proves it.
    let mut copy = is_stream(path).then(tempfile::tempfile).transpose().map_err(cannot_copy)?;
    let (key, _lock) = (files::load_key(&config.key_file)?, DataDir::lock(&config.data)?);
    let state = StateStore::open_read_only(&config.data, config.owner())?;
    let (votes, records) = match VoteStore::open_read_only(&config.data, config.owner()) {
        Ok((votes, records)) => (Some(votes), records),
        Err(error) => {
            output.warn(format_args!("{error}. So the backup lacks any block that the replica had only voted for"));
            (None, Vec::new())
        }
    };
    let seat = (config.cluster.epoch_chain().clone(), config.id, key);
    let saved = (|| {
        let salvage = Salvage::new(state.disk(votes.as_ref())?, &records, seat, applications.clone())?;
        salvage.save(with_chain, &mut |bytes| {
            let copied = copy.iter_mut().try_for_each(|copy| copy.write_all(bytes)).map_err(cannot_copy);
            copied.and_then(|()| output_file.write(bytes)).map_err(Unsaved::File)
        })
    })();
    saved.map_err(|unsaved| match unsaved {
        Unsaved::DataDir(error) => Failure::no(
            format!("{} cannot be saved: {error}", config.data.display()),
            "Use another replica's folder, or a backup",
        ),
        Unsaved::File(failure) => failure,
    })?;
    output_file.finish()?;
    let written = copy.map_or_else(|| Source::new(path), |copy| Ok(Source::of(path, copy)))?;
    let backup = check(&Series::of(written), &config.cluster, applications)?;
    report("The backup holds", &backup.offer, (Some(&backup.blocks), &backup.rests_on, backup.proved), output)
}
