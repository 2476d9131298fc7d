//! A set of block heights, kept as ranges.

use std::fmt;
use std::io::{self, Read};
use std::ops::RangeInclusive;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Height, codec};

/// The first and last height of each range. They ascend, and no two touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize)]
pub struct HeightSet(Vec<(Height, Height)>);

impl HeightSet {
    pub fn of(range: RangeInclusive<Height>) -> Self {
        let mut set = Self::default();
        set.insert(range);
        set
    }

    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = RangeInclusive<Height>> {
        self.0.iter().map(|&(first, last)| first..=last)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.0.iter().fold(0, |count, &(first, last)| count.saturating_add(last - first).saturating_add(1))
    }

    /// The lowest height above all of these, and at least 1.
    pub fn end(&self) -> Height {
        self.0.last().map_or(Height::ZERO, |&(_, last)| last).saturating_add(1)
    }

    pub fn range_of(&self, height: Height) -> Option<RangeInclusive<Height>> {
        let &(first, last) = self.0.get(self.0.partition_point(|&(_, last)| last < height))?;
        (first <= height).then_some(first..=last)
    }

    pub fn contains(&self, height: Height) -> bool {
        self.range_of(height).is_some()
    }

    /// The lowest height from this one on that is not in the set.
    pub fn skip(&self, height: Height) -> Height {
        self.range_of(height).map_or(height, |range| range.end().saturating_add(1))
    }

    pub fn insert(&mut self, range: RangeInclusive<Height>) {
        let (first, last) = range.into_inner();
        if first <= last {
            let start = self.0.partition_point(|&(_, end)| end.saturating_add(1) < first);
            let end = self.0.partition_point(|&(begin, _)| begin <= last.saturating_add(1));
            let merged = self.0[start..end].iter().fold((first, last), |all, one| (all.0.min(one.0), all.1.max(one.1)));
            self.0.splice(start..end, [merged]);
        }
    }

    /// False if it was not there.
    pub fn remove(&mut self, height: Height) -> bool {
        let Some((first, last)) = self.range_of(height).map(RangeInclusive::into_inner) else { return false };
        let place = self.0.partition_point(|&(_, end)| end < height);
        let rest = [(first < height).then(|| (first, height - 1)), (height < last).then(|| (height + 1, last))];
        self.0.splice(place..=place, rest.into_iter().flatten());
        true
    }

    /// A set that holds all of these in at most this many ranges. The lowest are merged.
    pub fn coarsened(&self, ranges: usize) -> Self {
        let mut set = self.clone();
        if let Some(surplus) = self.0.len().checked_sub(ranges) {
            set.insert(self.0[0].0..=self.0[surplus].1);
        }
        set
    }
}

impl BorshDeserialize for HeightSet {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        let ranges = Vec::<(Height, Height)>::deserialize_reader(reader)?;
        let apart = ranges.is_sorted_by(|a, b| a.1.saturating_add(1) < b.0);
        if apart && ranges.iter().all(|(first, last)| first <= last) {
            return Ok(Self(ranges));
        }
        Err(codec::refuse("the ranges of heights are out of order"))
    }
}

impl fmt::Display for HeightSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |&(first, last): &_| if first == last { format!("{first}") } else { format!("{first} to {last}") };
        f.write_str(&Vec::from_iter(self.0.iter().map(words)).join(", "))
    }
}
