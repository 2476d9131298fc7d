//! Opens a replica's two stores, and replaces one that is too damaged to use.

use quorate_consensus::Record;

use super::DaemonError;
use crate::config::NodeConfig;
use crate::store::{StateStore, VoteStore};

pub fn open_votes(config: &mut NodeConfig) -> Result<(VoteStore, Vec<Record>), DaemonError> {
    let (data, owner) = (&config.data.clone(), config.owner());
    let (votes, mut records) = match VoteStore::open(data, owner) {
        Err(damage) if damage.is_damage() => {
            // The cluster may have grown since its file was pinned.
            let verified = VoteStore::verified_records(data, owner);
            Record::extend_epoch_chain(&verified, config.cluster.epoch_chain_mut());
            if !config.can_rejoin() {
                return Err(DaemonError::Irreparable(damage));
            }
            // The folder may be another replica's, which only the state store can still tell.
            StateStore::open(data, owner)
                .map(drop)
                .or_else(|error| if error.is_damage() { Ok(()) } else { Err(error) })?;
            let aside = VoteStore::replace(data, owner, &verified)?;
            tracing::warn!("{damage}. It is now {}, and this replica rejoins", aside.display());
            VoteStore::open(data, owner)?
        }
        opened => opened?,
    };
    votes.note_start(&mut records)?;
    Ok((votes, records))
}

pub fn open_state(config: &NodeConfig) -> Result<StateStore, DaemonError> {
    let (data, owner) = (&config.data, config.owner());
    match StateStore::open(data, owner) {
        Err(damage) if damage.is_damage() && config.cluster.members().all().count() > 1 => {
            let aside = StateStore::set_aside(data)?;
            tracing::warn!("{damage}. It is now {}, and peers will fill a new one", aside.display());
            Ok(StateStore::open(data, owner)?)
        }
        Err(damage) if damage.is_damage() => Err(DaemonError::Irreparable(damage)),
        opened => Ok(opened?),
    }
}
