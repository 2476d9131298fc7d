//! Pages of keys and of changes, at a point of the history. Every replica that has reached it gives the same page.

use borsh::BorshDeserialize;
use quorate_types::limits::{KIB, MAX_PAGE_BYTES, MIB};

use super::store::{LOG, Logged, position_key};
use super::*;

const MAX_INLINE_BYTES: usize = 256 * KIB;
/// What a key costs of a page, beyond itself and its value.
const ENTRY_BYTES: usize = 48;
const MAX_SCANNED_BYTES: usize = 2 * MIB;

fn is_inline(version: &Version) -> bool {
    version.size as usize <= MAX_INLINE_BYTES
}

fn weight((_, value): &Valued) -> usize {
    ENTRY_BYTES + value.as_ref().map_or(0, Vec::len)
}

impl Store<'_, '_> {
    fn valued(&mut self, version: Version, wanted: bool) -> Result<Valued, Rejection> {
        Ok((version, (wanted && is_inline(&version)).then(|| self.value(&version)).transpose()?))
    }

    pub fn range(&mut self, query: &RangeQuery) -> Result<RangePage, Rejection> {
        let RangeQuery { range, through, limit, with_values } = query;
        self.require_revision(through.revision)?;
        let (mut page, mut bytes, mut scanned) = (RangePage::default(), 0, 0);
        // First those keys that are likely to fill the page, going by their latest versions.
        let (mut keys, mut wanted, mut likely) = (Vec::new(), *limit, 0);
        self.visit_latest(range, |key, latest| {
            if likely >= 2 * MAX_PAGE_BYTES || scanned >= MAX_SCANNED_BYTES {
                // Replicas that have seen other keys come or go may then differ, and the read is ordered.
                page.next = Some(key.to_vec());
                return false;
            }
            if latest.is_live() && latest.created <= through.revision && wanted > 0 {
                wanted -= 1;
                likely +=
                    key.len() + ENTRY_BYTES + if *with_values && is_inline(&latest) { latest.size as usize } else { 0 };
            }
            scanned += 4 * ENTRY_BYTES + key.len();
            keys.push((key.to_vec(), latest));
            true
        })?;
        for (key, latest) in keys {
            let Some(version) = self.version_at(&key, latest, *through)? else { continue };
            if page.count < *limit {
                if bytes >= MAX_PAGE_BYTES {
                    return Ok(RangePage { next: Some(key), ..page });
                }
                let valued = self.valued(version, *with_values)?;
                bytes += key.len() + weight(&valued);
                page.keys.push((key, valued));
            }
            page.count += 1;
        }
        Ok(page)
    }

    pub fn changes(&mut self, query: &ChangeQuery) -> Result<ChangePage, Rejection> {
        let ChangeQuery { range, from, through, with_previous } = query;
        let from = (*from).max(Position::default());
        if from.revision < self.meta.compacted {
            return Ok(ChangePage::Compacted(self.meta.compacted));
        }
        self.require_revision((*through).max(self.meta.compacted))?;
        let (mut found, mut next, mut is_sound) = (Vec::new(), None, true);
        let (mut scanned, mut bytes) = (0, 0);
        self.scan(LOG, &position_key(&[], from), |_, mut entry| {
            let Ok(Logged { key, version, previous }) = Logged::deserialize(&mut entry) else {
                is_sound = false;
                return false;
            };
            if version.at.revision > *through {
                return false;
            }
            if scanned >= MAX_SCANNED_BYTES || bytes >= MAX_PAGE_BYTES {
                next = Some(version.at);
                return false;
            }
            scanned += 4 * ENTRY_BYTES + key.len() + entry.len();
            if range.contains(&key) {
                let (new, previous) =
                    ((version, is_inline(&version).then(|| entry.to_vec())), previous.filter(|_| *with_previous));
                bytes += key.len()
                    + weight(&new)
                    + previous.map_or(0, |old| ENTRY_BYTES + MAX_INLINE_BYTES.min(old.size as usize));
                found.push((key, new, previous));
            }
            true
        });
        if !is_sound {
            return Err(self.damaged());
        }
        let change = |(key, new, previous): (_, _, Option<Version>)| {
            Ok(Change { key, new, previous: previous.map(|old| self.valued(old, true)).transpose()? })
        };
        Ok(ChangePage::Changes(found.into_iter().map(change).collect::<Result<_, Rejection>>()?, next))
    }
}
