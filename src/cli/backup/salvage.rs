//! `backup save --node`.

use std::path::Path;

use quorate_app::Applications;
use quorate_replica::execution::StoreError;

use super::{Earlier, check, report};
use crate::backup::Salvage;
use crate::cli::output_file::{OutputFile, PRIVATE};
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

pub fn save(
    path: &Path,
    node: &Path,
    with_chain: bool,
    applications: Applications,
    output: Output,
) -> Result<(), Failure> {
    let (config, mut output_file) = (files::load_node(node)?, OutputFile::begin_new(path, PRIVATE)?);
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
        salvage.save(with_chain, &mut |bytes| output_file.write(bytes).map_err(Unsaved::File))
    })();
    saved.map_err(|unsaved| match unsaved {
        Unsaved::DataDir(error) => Failure::no(
            format!("{} cannot be saved: {error}", config.data.display()),
            "Use another replica's folder, or a backup",
        ),
        Unsaved::File(failure) => failure,
    })?;
    output_file.finish()?;
    let backup = check(path, &Earlier::default(), &config.cluster, applications)?;
    report("The backup holds", &backup.offer, (Some(&backup.blocks), &backup.rests_on, backup.proved), output)
}
