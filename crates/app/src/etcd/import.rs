//! Fills an unused store with another etcd's keys, under their own revisions. Nobody sees a part of them.

use quorate_types::Nonce;

use super::store::{Importing, LOG, Logged, Meta, latest_key, position_key};
use super::*;

const CLEARED_ENTRIES: usize = 2000;
const CLEARED_BYTES: usize = 8 * MIB;
/// Far from overflow.
const MAX_REVISION: i64 = 1 << 62;

impl Store<'_, '_> {
    pub fn require_whole(&self) -> Result<(), Rejection> {
        let importing = |_| Err(Rejection::new(IMPORTING, "an import into etcd has begun, and has not finished"));
        self.meta.import.map_or(Ok(()), importing)
    }

    pub fn import(&mut self, importer: Nonce, step: Import) -> Result<bool, Rejection> {
        match step {
            Import::Begin => return self.begin_import(importer),
            _ if self.meta.import != Some(Importing::By(importer)) => {
                return Err(Rejection::invalid("this import has not begun, or another has since"));
            }
            Import::Leases(leases) => {
                leases.into_iter().try_for_each(|(lease, ttl)| self.grant(lease, ttl).map(drop))?
            }
            Import::Keys(keys) => {
                keys.into_iter().try_for_each(|(key, version, value)| self.import_key(key, version, &value))?
            }
            Import::Finish(revision) if (self.meta.revision..MAX_REVISION).contains(&revision) => {
                // The next revision has no change, so a watch that had seen all of the source's can go on from it.
                let next = revision + 1;
                self.meta = Meta {
                    revision: next,
                    compacted: next,
                    swept: Position::start_of(next),
                    import: None,
                    ..self.meta
                };
            }
            Import::Finish(_) => return Err(Rejection::invalid("some key is of a later revision than that")),
        }
        Ok(true)
    }

    fn begin_import(&mut self, importer: Nonce) -> Result<bool, Rejection> {
        if self.meta.import.is_none() && (self.revision() > Meta::FIRST.revision || !self.leases(0).is_empty()) {
            return Err(Rejection::new("not_empty", "this etcd has been used, so nothing can be imported into it"));
        }
        let (mut old, mut bytes) = (Vec::new(), 0);
        self.scan(&[], &[], |key, value| {
            // `save` writes that again only if it differs.
            old.extend((key != b"m").then(|| key.to_vec()));
            bytes += value.len();
            old.len() < CLEARED_ENTRIES && bytes < CLEARED_BYTES
        });
        old.iter().for_each(|key| self.context.delete(key));
        let import = Some(if old.is_empty() { Importing::By(importer) } else { Importing::Clearing });
        self.meta = Meta { import, ..Meta::FIRST };
        Ok(old.is_empty())
    }

    fn import_key(&mut self, key: Vec<u8>, version: Version, value: &[u8]) -> Result<(), Rejection> {
        let is_taken =
            [latest_key(&key), position_key(LOG, version.at)].iter().any(|it| self.context.get(it).is_some());
        if is_taken || !version.is_live() || !(1..MAX_REVISION).contains(&version.at.revision) {
            return Err(Rejection::invalid("a key is given twice, or with a version that it cannot have"));
        }
        self.meta.revision = self.meta.revision.max(version.at.revision);
        self.write(Logged { key, version: Version { size: value.len() as u32, ..version }, previous: None }, value)
    }
}
