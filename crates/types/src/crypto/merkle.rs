//! Merkle trees in the shape of RFC 6962, over blake3.

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Digest, Domain};

pub fn leaf(value: &impl BorshSerialize) -> Digest {
    Digest::of(Domain::MerkleLeaf, value)
}

fn node(left: Digest, right: Digest) -> Digest {
    Digest::of(Domain::MerkleNode, &(left, right))
}

fn empty_root() -> Digest {
    Digest::of(Domain::MerkleEmpty, &())
}

/// A whole tree, kept to prove its leaves.
#[derive(Debug)]
pub struct Tree {
    /// Leaves first. A node with no sibling moves up unchanged.
    levels: Vec<Vec<Digest>>,
}

impl Tree {
    pub fn new(leaves: Vec<Digest>) -> Self {
        let mut levels = vec![leaves];
        while let Some(level) = levels.last().filter(|level| level.len() > 1) {
            let parent = |pair: &[Digest]| pair.get(1).map_or(pair[0], |&right| node(pair[0], right));
            levels.push(level.chunks(2).map(parent).collect());
        }
        Self { levels }
    }

    pub fn root(&self) -> Digest {
        self.levels.last().and_then(|top| top.first().copied()).unwrap_or_else(empty_root)
    }

    /// The siblings of a leaf, from the bottom up.
    pub fn path(&self, index: usize) -> Vec<Digest> {
        self.levels.iter().enumerate().filter_map(|(depth, level)| level.get((index >> depth) ^ 1).copied()).collect()
    }
}

/// The root that `path` leads to, if it is the right length for leaf `index` of `count`.
pub fn root_from_path(leaf: Digest, mut index: u64, mut count: u64, path: &[Digest]) -> Option<Digest> {
    if index >= count {
        return None;
    }
    let (mut digest, mut siblings) = (leaf, path.iter().copied());
    while count > 1 {
        if index % 2 == 1 {
            digest = node(siblings.next()?, digest);
        } else if index + 1 < count {
            digest = node(digest, siblings.next()?);
        }
        (index, count) = (index / 2, count.div_ceil(2));
    }
    siblings.next().is_none().then_some(digest)
}

/// The path of leaf `index` of `count`, from the edge that the tree had before a leaf, and that leaf.
///
/// It asks for no leaf before `index`, so those may be gone.
pub fn path_from_edges<E>(
    index: u64,
    count: u64,
    edge_and_leaf: impl Fn(u64) -> Result<(Frontier, Digest), E>,
) -> Result<Vec<Digest>, E> {
    let (mut to_the_left, mut path) = (edge_and_leaf(index)?.0.peaks, Vec::new());
    for width in (0..u64::BITS).map(|level| 1 << level).take_while(|&width| width < count) {
        let start = (index / width + 1) * width;
        if index & width != 0 {
            path.extend(to_the_left.pop());
        } else if start < count {
            let last = count.min(start + width) - 1;
            let (edge, leaf) = edge_and_leaf(last)?;
            let within = edge.peaks.into_iter().rev().take((last - start).count_ones() as usize);
            path.push(within.fold(leaf, |right, left| node(left, right)));
        }
    }
    Ok(path)
}

/// The right edge of an ever-growing tree: enough to append, and to compute the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Frontier {
    count: u64,
    /// The roots of the full subtrees, largest first: one for each set bit of `count`.
    peaks: Vec<Digest>,
}

impl Frontier {
    pub fn push(&mut self, leaf: Digest) {
        let merged = self.peaks.split_off(self.peaks.len() - self.count.trailing_ones() as usize);
        self.peaks.push(merged.into_iter().rfold(leaf, |right, left| node(left, right)));
        self.count += 1;
    }

    pub fn root(&self) -> Digest {
        self.peaks.iter().copied().rev().reduce(|right, left| node(left, right)).unwrap_or_else(empty_root)
    }

    /// Whether this is the edge of the tree with that size and root.
    pub fn is_edge_of(&self, count: u64, root: Digest) -> bool {
        self.count == count && self.peaks.len() == count.count_ones() as usize && self.root() == root
    }
}
