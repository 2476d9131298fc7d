//! Which keys act for which party, and how that changes. The state holds only the parties that are more than one key.
//!
//! A change holds from the next operation on, so a stolen key does nothing more in the block that retires it.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_app::State;
use quorate_app::events::has_events;
use quorate_types::codec;
use quorate_types::crypto::{PublicKey, zip215};
use quorate_types::limits::{KIB, MAX_CHANGED_KEYS, MAX_PARTY_KEYS, MAX_PARTY_KEYS_EVER};
use quorate_types::membership::ClientPolicy;
use quorate_types::message::{KeyChange, Party, Rejection};

use super::access::table_key;
use super::{BlockContext, Executor, allowances};

/// Within the system's keys.
pub(super) const TABLE: u8 = 14;
/// What checking a signature counts for, in bytes read.
const SIGNATURE_WORK: usize = 64 * KIB;

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Parties(Arc<BTreeMap<PublicKey, Arc<Party>>>);

impl Parties {
    /// A key never leaves its party: it is only retired.
    pub(super) fn insert(&mut self, party: Party) {
        let party = Arc::new(party);
        Arc::make_mut(&mut self.0).extend(party.keys.iter().chain(&party.retired).map(|key| (*key, party.clone())));
    }

    pub fn id_of(&self, key: &PublicKey) -> PublicKey {
        self.0.get(key).map_or(*key, |party| party.id)
    }

    pub fn is_retired(&self, key: &PublicKey) -> bool {
        self.0.get(key).is_some_and(|party| party.retired.contains(key))
    }

    /// Only if it takes more than one key.
    pub(super) fn with_threshold(&self, key: &PublicKey) -> Option<Arc<Party>> {
        self.0.get(key).filter(|party| party.threshold > 1).cloned()
    }

    pub(super) fn of(&self, key: &PublicKey) -> Party {
        self.0.get(key).map_or_else(|| Party::of(*key), |party| Party::clone(party))
    }

    pub(super) fn keys(&self) -> &BTreeMap<PublicKey, Arc<Party>> {
        &self.0
    }

    /// Admins who name a key that they have replaced are likelier to mean that key than its party. One that the party
    /// has retired still names it, or a thief could escape a revocation by changing keys.
    pub(super) fn named_by(&self, key: &PublicKey) -> Result<PublicKey, Rejection> {
        match self.0.get(key).is_some_and(|party| party.replaced.contains(key)) {
            true => Err(retired(key)),
            false => Ok(self.id_of(key)),
        }
    }
}

fn retired(key: &PublicKey) -> Rejection {
    Rejection::new("retired_key", format_args!("key {key:.16} has been replaced, and can do nothing any more"))
}

impl BlockContext<'_> {
    /// After an operation, whether or not it was undone. Returns whether it had changed a party.
    pub(super) fn follow_parties(&mut self) -> bool {
        let Some(id) = self.changed_party.take() else { return false };
        self.state.load(&table_key(TABLE, &id.0)).into_iter().for_each(|party| self.parties.insert(party));
        true
    }
}

impl Executor {
    /// Doing the same again changes nothing.
    pub(super) fn change_keys(
        &self,
        context: &mut BlockContext<'_>,
        caller: &PublicKey,
        change: &KeyChange,
    ) -> Result<Vec<u8>, Rejection> {
        let mut party = context.parties.of(caller);
        if change.added.len() > MAX_PARTY_KEYS {
            return Err(too_many_keys());
        }
        context.state.count_work(SIGNATURE_WORK * change.added.len());
        if let Some(key) = change.unwilling(self.members().cluster(), &party.id) {
            let why = format_args!("key {key:.16} has not consented to join this party in this cluster");
            return Err(Rejection::new("no_consent", why));
        }
        for key in change.added.keys() {
            if !party.keys.contains(key) {
                self.require_new(context, key, false)?;
                party.keys.insert(*key);
            }
        }
        for key in &change.removed {
            if !party.keys.remove(key) && !party.retired.contains(key) {
                return Err(Rejection::invalid(format_args!("key {key:.16} is not one of this party's")));
            }
            party.retired.insert(*key);
        }
        party.threshold = change.threshold.unwrap_or(party.threshold);
        self.store_party(context, party, 1)
    }

    /// With the admins' authority.
    pub(super) fn replace_key(
        &self,
        context: &mut BlockContext<'_>,
        (old, new): (PublicKey, PublicKey),
        alone: bool,
    ) -> Result<Vec<u8>, Rejection> {
        let mut party = context.parties.of(&old);
        if party.retired.contains(&old) && !alone {
            return Err(retired(&old));
        }
        let exists = context.parties.keys().contains_key(&old) || self.access.knows(&old);
        if !exists && !self.is_in_use(context, &old) && !has_events(&mut context.state, &old) {
            return Err(Rejection::invalid(format_args!("key {old:.16} has no rights and owns nothing")));
        }
        if !(alone && party.keys.contains(&new)) {
            self.require_new(context, &new, true)?;
        }
        let replaced = Vec::from_iter(party.keys.extract_if(.., |key| *key != new && (alone || *key == old)));
        [&mut party.retired, &mut party.replaced].into_iter().for_each(|keys| keys.extend(&replaced));
        party.keys.insert(new);
        party.threshold = if alone { 1 } else { party.threshold };
        self.store_party(context, party, 2)
    }

    /// Anybody can cause an event for a key, so those count only in an open cluster, where every key has rights. An
    /// admin has its rights by its office, and is judged likewise.
    fn is_in_use(&self, context: &mut BlockContext<'_>, key: &PublicKey) -> bool {
        if matches!(self.members().genesis().clients, ClientPolicy::Anyone) || self.access.is_admin(key) {
            return has_events(&mut context.state, key);
        }
        let has_written = context.state.get(&table_key(allowances::USAGE, &key.0)).is_some();
        has_written || self.access.knows(key) || self.members().admits_client(key)
    }

    /// Its own ids, records and rights would be lost.
    fn require_new(&self, context: &mut BlockContext<'_>, key: &PublicKey, by_admins: bool) -> Result<(), Rejection> {
        let has_office = self.members().id_of(key).is_some() || (self.access.is_admin(key) && !by_admins);
        if has_office || context.parties.keys().contains_key(key) || self.is_in_use(context, key) {
            let why = format_args!("key {key:.16} has rights, an office or a history of its own, so it joins no party");
            return Err(Rejection::new("key_in_use", why));
        }
        if zip215::Key::admit(&key.0).is_none() {
            return Err(Rejection::invalid(format_args!("key {key:.16} is not a sound ed25519 key")));
        }
        Ok(())
    }

    /// The admins get more `room`, so that no thief can use it up.
    fn store_party(&self, context: &mut BlockContext<'_>, party: Party, room: usize) -> Result<Vec<u8>, Rejection> {
        let (before, bytes) = (context.parties.of(&party.id), codec::encode(&party));
        if party == before {
            return Ok(bytes);
        }
        let (keys, threshold) = (party.keys.len(), party.threshold);
        let grows = party.retired.len() + keys > before.retired.len() + before.keys.len();
        if let Some(key) = before.keys.difference(&party.keys).find(|key| self.access.is_admin(key)) {
            return Err(Rejection::invalid(format_args!("key {key:.16} is an admin's, so change the admins first")));
        }
        if keys > MAX_PARTY_KEYS {
            return Err(too_many_keys());
        }
        if !(1..=keys).contains(&threshold.into()) {
            let why = format_args!("the party would have {keys} keys, so its threshold cannot be {threshold}");
            return Err(Rejection::invalid(why));
        }
        let (its_own, in_all) = (room * MAX_PARTY_KEYS_EVER, room * MAX_CHANGED_KEYS);
        if grows && (keys + party.retired.len() > its_own || context.parties.keys().len() >= in_all) {
            let why = format_args!("a party has at most {its_own} keys in its life, and all parties {in_all}");
            return Err(Rejection::invalid(why));
        }
        context.state.set(&table_key(TABLE, &party.id.0), Some(bytes.clone()));
        context.changed_party = Some(party.id);
        Ok(bytes)
    }
}

fn too_many_keys() -> Rejection {
    Rejection::invalid(format_args!("a party has at most {MAX_PARTY_KEYS} keys at once"))
}
