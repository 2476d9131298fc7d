//! Who the members are, and what each key may do. A block is judged by what held before it.
//!
//! The state holds only the parties whose rights are not those of the genesis.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use borsh::BorshDeserialize;
use quorate_app::{State, ledger};
use quorate_types::crypto::PublicKey;
use quorate_types::limits::{
    ALARM_ALLOWANCE_MIB, DEFAULT_ALLOWANCE_MIB, MAX_CHANGED_KEYS, MAX_LISTED_KEYS, MAX_RIGHTS_EXCEPTIONS,
};
use quorate_types::membership::{ClientPolicy, Membership};
use quorate_types::message::{Governance, Header, Level, Party, Permit, Rejection, Request, Rights, SystemOp};
use quorate_types::{ReplicaId, Timestamp, Versions, codec};

use super::allowances::{self, Allowances, Limit};
use super::clock::{self, ClockOffset};
use super::overlay::Overlay;
use super::parties::{self, Parties};
use super::timers::{Schedule, migrated_key};
use super::{Change, StateReader, StoreError, disk_alarm, governance, modules};

/// Within the system's keys.
const TABLE: u8 = 2;

#[derive(Clone, Debug)]
pub struct AccessControl {
    members: Arc<Membership>,
    governance: Governance,
    clock_offset: i64,
    changed: Arc<BTreeMap<PublicKey, Rights>>,
    pub(super) allowances: Allowances,
    /// The members whose latest report is that their disk is nearly full.
    low_disks: BTreeSet<ReplicaId>,
    revocations: u64,
    parties: Parties,
    pub(super) schedule: Schedule,
    /// The versions that the last block ran, if that was not under version 1.
    migrated: Option<Versions>,
}

pub(super) fn table_key(table: u8, key: &[u8]) -> Vec<u8> {
    quorate_app::state_key(quorate_app::SYSTEM, &[&[table], key].concat())
}

fn state_key(key: &[u8]) -> Vec<u8> {
    table_key(TABLE, key)
}

pub(super) fn key_in(table: u8, state_key: &[u8]) -> Option<PublicKey> {
    state_key.strip_prefix(&[0, 0, table])?.try_into().ok().map(PublicKey)
}

pub(super) fn decode_entry<T: BorshDeserialize>(what: &str, bytes: &[u8]) -> Result<T, StoreError> {
    codec::decode(bytes).map_err(|error| StoreError::Damaged(format!("the record of {what} is damaged: {error}")))
}

impl AccessControl {
    pub fn genesis(members: Arc<Membership>) -> Self {
        let (governance, (changed, allowances, low_disks)) = (Governance::first(&members), Default::default());
        let (parties, schedule, migrated) = Default::default();
        Self {
            governance,
            members,
            clock_offset: 0,
            changed,
            allowances,
            low_disks,
            revocations: 0,
            parties,
            schedule,
            migrated,
        }
    }

    pub fn members(&self) -> &Arc<Membership> {
        &self.members
    }

    pub fn governance(&self) -> &Governance {
        &self.governance
    }

    pub(super) fn parties(&self) -> &Parties {
        &self.parties
    }

    /// No timer is due before this.
    pub(super) fn next_timer(&self) -> Option<Timestamp> {
        self.schedule.next().filter(|_| self.members.version() >= 2)
    }

    /// Whether the next block is the first under its versions.
    pub(super) fn is_migrating(&self) -> bool {
        self.members.version() >= 2 && self.migrated.as_ref() != Some(&self.members.charter().versions)
    }

    /// Whether the state after this head is of older versions than the next block runs.
    pub fn awaits_migration(&self, head: &Header) -> bool {
        self.is_migrating() && head.height.0 > 0
    }

    /// The cluster time from which a block is needed, even if no client asks for one.
    pub fn next_block_due(&self, head: &Header) -> Option<Timestamp> {
        if self.awaits_migration(head) { Some(Timestamp::ZERO) } else { self.next_timer() }
    }

    /// How far the cluster time is ahead of the date.
    pub fn clock_offset(&self) -> i64 {
        self.clock_offset
    }

    /// The cluster time of the block that led to this access control.
    pub fn time_of(&self, head: &Header) -> Timestamp {
        head.time.saturating_add_signed(self.clock_offset)
    }

    pub(super) fn date_at(&self, time: Timestamp) -> Timestamp {
        time.saturating_sub_signed(self.clock_offset)
    }

    pub(super) fn load(members: Arc<Membership>, stored: &dyn StateReader) -> Result<Arc<Self>, StoreError> {
        let entry = |key: Vec<u8>| stored.get(&key).map(|value| (key.into(), value));
        let singles = [governance::state_key(), clock::state_key(), disk_alarm::state_key(), migrated_key()];
        let mut entries =
            singles.into_iter().chain(Schedule::state_keys()).map(entry).collect::<Result<Vec<_>, _>>()?;
        for table in [TABLE, parties::TABLE, allowances::SETTINGS, allowances::USAGE, allowances::ALARM_USAGE] {
            stored.scan(&table_key(table, &[]), &mut |key, value| {
                key_in(table, key).inspect(|_| entries.push((key.into(), Some(value.to_vec())))).is_some()
            })?;
        }
        let mut access = Arc::new(Self::genesis(members));
        Self::follow(&mut access, &entries).map(|()| access)
    }

    /// It stays the same `Arc` unless a change concerns it, or nobody else holds it.
    pub(super) fn follow(access: &mut Arc<Self>, changes: &[Change]) -> Result<(), StoreError> {
        // The system's keys come first.
        let changes =
            &changes[..changes.partition_point(|(key, _)| key.starts_with(&quorate_app::SYSTEM.to_be_bytes()))];
        for (key, rights) in changes.iter().filter_map(|(key, value)| Some((key_in(TABLE, key)?, value))) {
            let access = Arc::make_mut(access);
            match rights {
                Some(rights) => Arc::make_mut(&mut access.changed).insert(key, decode_entry("a key's rights", rights)?),
                None => Arc::make_mut(&mut access.changed).remove(&key),
            };
            access.revocations += u64::from(access.rights_of_party(&key) == Rights::NONE);
        }
        for party in changes.iter().filter_map(|(key, value)| key_in(parties::TABLE, key).and(value.as_ref())) {
            let access = Arc::make_mut(access);
            let party: Party = decode_entry("a party", party)?;
            access.revocations += u64::from(party.retired.iter().any(|key| !access.parties.is_retired(key)));
            access.parties.insert(party);
        }
        for change in changes.iter().filter(|change| Schedule::is_changed_by(change)) {
            Arc::make_mut(access).schedule.follow(change)?;
        }
        if let Some(allowances) = access.allowances.after(changes)? {
            Arc::make_mut(access).allowances = allowances;
        }
        let changed = |wanted: Vec<u8>| changes.iter().find(|(key, _)| key[..] == wanted)?.1.as_ref();
        if let Some(clock) = changed(clock::state_key()) {
            Arc::make_mut(access).clock_offset = decode_entry::<ClockOffset>("the clock's offset", clock)?.offset;
        }
        if let Some(versions) = changed(migrated_key()) {
            Arc::make_mut(access).migrated = Some(decode_entry("the versions", versions)?);
        }
        if let Some(disks) = changed(disk_alarm::state_key()) {
            Arc::make_mut(access).low_disks = decode_entry("the voters' disks", disks)?;
        }
        changed(governance::state_key()).map_or(Ok(()), |bytes| Arc::make_mut(access).govern(bytes))
    }

    fn govern(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        let damaged = |cause: &dyn std::fmt::Display| {
            StoreError::Damaged(format!("the record of the members is damaged: {cause}"))
        };
        let governance: Governance = codec::decode(bytes).map_err(|error| damaged(&error))?;
        if governance.cluster != self.members.cluster() {
            return Ok(());
        }
        if governance.epoch != self.members.epoch() {
            let later = self.members.later(governance.epoch, governance.start, governance.charter.clone());
            self.members = Arc::new(later.map_err(|error| damaged(&error))?);
        }
        self.governance = governance;
        Ok(())
    }

    pub fn rights(&self, key: &PublicKey) -> &Rights {
        self.rights_among(&self.parties, key)
    }

    pub(super) fn rights_among(&self, parties: &Parties, key: &PublicKey) -> &Rights {
        match () {
            () if self.is_admin(key) => Rights::ALL,
            () if parties.is_retired(key) => Rights::NONE,
            () => self.rights_of_party(&parties.id_of(key)),
        }
    }

    fn rights_of_party(&self, party: &PublicKey) -> &Rights {
        self.changed.get(party).unwrap_or_else(|| self.at_genesis(party))
    }

    /// Whose share of a block or a queue this key uses: its party's, unless it is an admin's or a member's.
    pub fn share_of(&self, key: &PublicKey) -> PublicKey {
        Some(self.parties.id_of(key)).filter(|party| party == key || !self.has_office(key)).unwrap_or(*key)
    }

    fn has_office(&self, key: &PublicKey) -> bool {
        self.is_admin(key) || self.members.id_of(key).is_some()
    }

    /// For what [`Self::share_of`] has given.
    pub(super) fn has_share(&self, holder: &PublicKey) -> bool {
        self.has_office(holder) || self.rights_of_party(holder) != Rights::NONE
    }

    fn at_genesis(&self, key: &PublicKey) -> &'static Rights {
        if self.members.admits_client(key) { Rights::ALL } else { Rights::NONE }
    }

    /// Whether it may do anything at all.
    pub fn knows(&self, key: &PublicKey) -> bool {
        self.rights(key) != Rights::NONE
    }

    /// A member may connect too, to ask for status.
    pub fn admits(&self, key: &PublicKey) -> bool {
        self.knows(key) || self.members.id_of(key).is_some()
    }

    /// Whether this request is worth a place in a block.
    pub fn takes(&self, request: &Request) -> bool {
        let key = request.client();
        let barred = self.has_disk_alarm() && !self.is_admin(key) && disk_alarm::bars(request);
        (self.knows(key) && !barred) || self.is_members_own(request)
    }

    /// It changes whenever a key loses its last right.
    pub fn revocations(&self) -> u64 {
        self.revocations
    }

    pub fn has_disk_alarm(&self) -> bool {
        let voters = self.low_disks.iter().filter(|&&id| self.members.is_voter(id));
        voters.count() > self.members.faults().tolerated() && self.members.version() >= 2
    }

    pub fn disk_is_low(&self, member: ReplicaId) -> bool {
        self.low_disks.contains(&member)
    }

    /// Under a disk alarm even reads fill the disks, so every key that is not free to make has the same small one.
    pub(super) fn limit(&self, key: &PublicKey) -> Option<Limit> {
        let (admin, open) = (self.is_admin(key), matches!(self.members.genesis().clients, ClientPolicy::Anyone));
        let party = self.parties.id_of(key);
        if self.has_disk_alarm() && !admin && !open {
            return Some(Limit { party, mib_per_hour: ALARM_ALLOWANCE_MIB, table: allowances::ALARM_USAGE });
        }
        let default = (!admin && !self.members.admits_client(&party)).then_some(DEFAULT_ALLOWANCE_MIB);
        self.allowances.setting(&party).unwrap_or(default).map(|mib_per_hour| Limit {
            party,
            mib_per_hour,
            table: allowances::USAGE,
        })
    }

    /// What the request is charged to. Admins can always govern, or a limit on them could never be lifted.
    pub(super) fn limit_for(&self, request: &Request) -> Option<Limit> {
        let key = request.client();
        let governs = || self.is_admin(key) && request.operations().iter().all(|(app, _)| app == quorate_app::SYSTEM);
        self.limit(key).filter(|_| self.members.version() >= 2 && self.knows(key) && !governs())
    }

    /// How many more bytes the request's key may surely make the replicas keep.
    pub fn allowance_left(&self, request: &Request, now: Timestamp) -> u64 {
        self.limit_for(request).map_or(u64::MAX, |limit| self.allowances.left(limit, now))
    }

    /// Whether it is one that a member makes for itself, with no rights.
    pub fn is_members_own(&self, request: &Request) -> bool {
        self.members.id_of(request.client()).is_some()
            && request.operations().count() == 1
            && SystemOp::all_in(request).any(|operation| {
                matches!(
                    operation,
                    SystemOp::Rejoin { .. }
                        | SystemOp::ClockOffset(_)
                        | SystemOp::DiskLow(_)
                        | SystemOp::TakeOver(_)
                        | SystemOp::Tick
                )
            })
    }

    /// Whether it may see that client's requests and results.
    pub fn may_see(&self, key: &PublicKey, client: &PublicKey) -> bool {
        let is_its_partys = || self.parties.id_of(key) == self.parties.id_of(client) && !self.parties.is_retired(key);
        key == client || is_its_partys() || self.rights(key).allow(Permit::Blocks)
    }

    pub fn is_admin(&self, key: &PublicKey) -> bool {
        self.members.charter().admins.contains(key)
    }

    /// Whether its own signature is all the approval that it needs.
    pub fn acts_alone(&self, key: &PublicKey) -> bool {
        self.members.charter().threshold == 1 && self.is_admin(key)
    }

    /// Whether these rights of that party show it every account. Under version 1, all do.
    pub(super) fn audits(&self, key: &PublicKey, rights: &Rights) -> bool {
        let from_genesis = rights.blocks && self.members.admits_client(key);
        match rights.level(ledger::ID) {
            Level::None | Level::Own | Level::Pay => false,
            Level::Write => from_genesis || self.members.version() < 2,
            Level::Read | Level::Audit => true,
        }
    }

    /// Granting or revoking the right to write to the ledger neither gives nor takes the right to read all of it.
    fn apply(&self, key: &PublicKey, rights: &mut Rights, permit: Permit, change: fn(&mut Rights, Permit)) {
        let audited = self.audits(key, rights);
        change(rights, permit);
        let level = rights.level(ledger::ID);
        let audits = match permit {
            Permit::Read(None | Some(ledger::ID)) => level > Level::None,
            _ => audited,
        };
        match (audits, level) {
            (true, Level::Write) if !self.audits(key, rights) => rights.adjust(Some(ledger::ID), |_| Level::Audit),
            (false, Level::Write) if self.audits(key, rights) && self.members.version() >= 2 => {
                rights.adjust(Some(ledger::ID), |_| Level::Pay)
            }
            (false, Level::Read) if self.members.version() >= 2 => rights.adjust(Some(ledger::ID), |_| Level::Own),
            _ => {}
        }
    }

    /// `added` counts the entries that this block has made.
    pub(super) fn change(
        &self,
        state: &mut Overlay<'_>,
        added: &mut usize,
        (key, permits): (PublicKey, Vec<Permit>),
        change: fn(&mut Rights, Permit),
    ) -> Result<Rights, Rejection> {
        if self.is_admin(&key) {
            return Err(Rejection::invalid("an admin's rights cannot be changed"));
        }
        let key = self.parties.named_by(&key)?;
        let stored = state.load::<Rights>(&state_key(&key.0));
        let is_new = stored.is_none();
        let mut rights = stored.unwrap_or_else(|| self.at_genesis(&key).clone());
        for permit in permits {
            self.apply(&key, &mut rights, modules::by_id(state, permit)?, change);
            if rights.exceptions.len() > MAX_RIGHTS_EXCEPTIONS {
                return Err(Rejection::invalid(format_args!(
                    "a key's rights name at most {MAX_RIGHTS_EXCEPTIONS} applications"
                )));
            }
        }
        let differs = rights != *self.at_genesis(&key);
        if is_new && differs {
            if self.changed.len() + *added >= MAX_CHANGED_KEYS {
                return Err(Rejection::invalid(format_args!(
                    "at most {MAX_CHANGED_KEYS} keys have other rights than the genesis gives"
                )));
            }
            *added += 1;
        }
        state.set(&state_key(&key.0), differs.then(|| codec::encode(&rights)));
        Ok(rights)
    }

    pub(super) fn list(&self, after: Option<PublicKey>) -> Vec<(PublicKey, &Rights)> {
        let (genesis, range) =
            (self.members.genesis(), (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let mut keys: BTreeSet<_> = self.changed.range(range).map(|(key, _)| key).take(MAX_LISTED_KEYS).collect();
        keys.extend(self.parties.keys().range(range).map(|(key, _)| key).take(MAX_LISTED_KEYS));
        keys.extend(self.members.charter().admins.range(range));
        if let ClientPolicy::Listed(clients) = &genesis.clients {
            keys.extend(clients.range(range).take(MAX_LISTED_KEYS));
        }
        keys.into_iter().take(MAX_LISTED_KEYS).map(|key| (*key, self.rights(key))).collect()
    }
}
