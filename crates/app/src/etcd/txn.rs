//! Runs a transaction in etcd's order: every comparison, then every check, and then the changes, as one revision.

use std::cmp::Ordering;

use super::store::latest_key;
use super::*;

/// What is left of one transaction's limits.
struct Room {
    keys: usize,
    bytes: usize,
    /// For the deleted keys that its ranges pass, each of which counts 100 more than its length.
    deleted_bytes: usize,
}

impl Room {
    fn take(&mut self, keys: usize, bytes: usize) -> Result<(), Rejection> {
        let too_much = || {
            Rejection::invalid(format_args!(
                "a transaction compares or changes at most {MAX_KEYS_AT_ONCE} keys, and {MAX_COMPARED_BYTES} bytes of them"
            ))
        };
        (self.keys, self.bytes) =
            self.keys.checked_sub(keys).zip(self.bytes.checked_sub(bytes)).ok_or_else(too_much)?;
        Ok(())
    }
}

impl Store<'_, '_> {
    pub fn txn(&mut self, steps: Vec<Step>) -> Result<Applied, Rejection> {
        let mut applied = Applied { before: self.revision(), ..Applied::default() };
        let (mut room, mut path) =
            (Room { keys: MAX_KEYS_AT_ONCE, bytes: MAX_COMPARED_BYTES, deleted_bytes: MAX_COMPARED_BYTES }, Vec::new());
        let mut steps = steps.into_iter();
        while let Some(step) = steps.next() {
            let skipped = match step {
                Step::If(comparisons, otherwise) => {
                    let mut failures =
                        comparisons.iter().map(|it| self.holds(it, &mut room)).filter(|it| *it != Ok(true));
                    let succeeded = failures.next().unwrap_or(Ok(true))?;
                    applied.succeeded.push(succeeded);
                    if succeeded { 0 } else { otherwise }
                }
                Step::Skip(count) => count,
                step => {
                    path.push(step);
                    0
                }
            };
            steps.by_ref().take(skipped as usize).for_each(drop);
        }
        for put in path.iter().filter_map(|step| if let Step::Put(put) = step { Some(put) } else { None }) {
            if put.value.is_none() || put.lease.is_none() {
                self.existing(&put.key)?;
            }
            put.lease.into_iter().filter(|&lease| lease != 0).try_for_each(|lease| self.require_lease(lease))?;
        }
        for step in &path {
            if let Step::RequireRevision(revision) = step {
                self.require_revision(*revision)?;
            }
        }
        for step in path {
            match step {
                Step::Put(put) => applied.changed.push(self.put(put, &mut room).map(|()| 1)?),
                Step::Delete(range) => applied.changed.push(self.delete(&range, &mut room)?),
                _ => {}
            }
        }
        Ok(applied)
    }

    fn live_in(&mut self, range: &KeyRange, room: &mut Room) -> Result<Vec<(Vec<u8>, Version)>, Rejection> {
        let (mut keys, mut fits) = (Vec::new(), room.take(1, 0));
        self.visit_latest(range, |key, version| {
            if version.is_live() {
                fits = fits.clone().and_then(|()| room.take(usize::from(!keys.is_empty()), key.len()));
                keys.push((key.to_vec(), version));
            } else if let Some(left) = room.deleted_bytes.checked_sub(100 + key.len()) {
                room.deleted_bytes = left;
            } else {
                fits =
                    Err(Rejection::invalid("the transaction's ranges pass too many deleted keys; compact them first"));
            }
            fits.is_ok()
        })?;
        fits.map(|()| keys)
    }

    fn holds(
        &mut self,
        Comparison { range, target, holds_if }: &Comparison,
        room: &mut Room,
    ) -> Result<bool, Rejection> {
        let mut versions = Vec::from_iter(self.live_in(range, room)?.into_iter().map(|(_, version)| version));
        if versions.is_empty() && matches!(target, Target::Value(_)) {
            return Ok(false);
        }
        versions.resize(versions.len().max(1), Version::default());
        for version in versions {
            let order = match target {
                Target::Version(number) => version.number.cmp(number),
                Target::Created(revision) => version.created.cmp(revision),
                Target::Modified(revision) => version.at.revision.cmp(revision),
                Target::Lease(lease) => version.lease.cmp(lease),
                Target::Value(value) => {
                    room.take(0, version.size as usize).and_then(|()| self.value(&version))?.cmp(value)
                }
            };
            if !holds_if[(order as isize - Ordering::Less as isize) as usize] {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn existing(&mut self, key: &[u8]) -> Result<Version, Rejection> {
        let latest = self.load(&latest_key(key))?.filter(Version::is_live);
        latest.ok_or_else(|| Rejection::new(KEY_NOT_FOUND, "there is no such key"))
    }

    fn put(&mut self, Put { key, value, lease }: Put, room: &mut Room) -> Result<(), Rejection> {
        let lease = lease.map_or_else(|| self.existing(&key).map(|old| old.lease), Ok)?;
        let value = value.map_or_else(|| self.existing(&key).and_then(|old| self.value(&old)), Ok)?;
        room.take(1, key.len() + value.len())?;
        let latest = self.load(&latest_key(&key))?;
        self.change(&key, latest, Some((&value, lease)))
    }

    fn delete(&mut self, range: &KeyRange, room: &mut Room) -> Result<u32, Rejection> {
        let keys = self.live_in(range, room)?;
        keys.iter().try_for_each(|(key, latest)| self.change(key, Some(*latest), None)).map(|()| keys.len() as u32)
    }
}
