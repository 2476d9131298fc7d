//! `backup save --node`.

use std::path::Path;

use quorate_app::Applications;
use quorate_replica::execution::StoreError;

use super::{Earlier, check, report};
use crate::backup::Salvage;
use crate::cli::draft::{Draft, PRIVATE};
use crate::cli::{Failure, Output, files};
use crate::store::{Folder, StateStore, VoteStore};

enum Unsaved {
    Folder(StoreError),
    File(Failure),
}

impl From<StoreError> for Unsaved {
    fn from(error: StoreError) -> Self {
        Self::Folder(error)
    }
}

pub fn save(
    path: &Path,
    node: &Path,
    with_chain: bool,
    applications: Applications,
    output: Output,
) -> Result<(), Failure> {
    let (config, mut draft) = (files::load_node(node)?, Draft::begin_new(path, PRIVATE)?);
    let (key, _lock) = (files::load_key(&config.key_file)?, Folder::lock(&config.data)?);
    let state = StateStore::open_read_only(&config.data, config.owner())?;
    let (votes, records) = match VoteStore::open_read_only(&config.data, config.owner()) {
        Ok((votes, records)) => (Some(votes), records),
        Err(error) => {
            output.warn(format_args!("{error}. So the backup lacks any block that the replica had only voted for"));
            (None, Vec::new())
        }
    };
    let seat = (config.cluster.lineage().clone(), config.id, key);
    let saved = (|| {
        let salvage = Salvage::new(state.disk(votes.as_ref())?, &records, seat, applications.clone())?;
        salvage.save(with_chain, &mut |bytes| draft.write(bytes).map_err(Unsaved::File))
    })();
    saved.map_err(|unsaved| match unsaved {
        Unsaved::Folder(error) => Failure::no(
            format!("{} cannot be saved: {error}", config.data.display()),
            "Use another replica's folder, or a backup",
        ),
        Unsaved::File(failure) => failure,
    })?;
    draft.finish()?;
    let backup = check(path, &Earlier::default(), &config.cluster, applications)?;
    report("The backup holds", &backup.offer, (Some(&backup.blocks), &backup.rests_on, backup.proved), output)
}
