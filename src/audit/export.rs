//! Turns verified runs of blocks into the bytes of an export.

use std::ops::RangeInclusive;

use quorate_client::{Archive, Error, Follower};
use quorate_types::Height;
use quorate_types::crypto::Certificate;
use quorate_types::message::Header;

use super::file::{self, FORMAT, Frame, MAGIC, Preamble};

pub struct Export {
    archive: Archive,
    follower: Follower,
    anchor: Certificate<Header>,
    first: Height,
    done: Height,
}

impl Export {
    /// Up to the cluster's present head.
    pub async fn begin(archive: Archive, first: Height) -> Result<Self, Error> {
        let (anchor, follower) = (archive.head().await?, archive.follow(first.0));
        Ok(Self { archive, follower, anchor, first, done: first - 1 })
    }

    pub fn heights(&self) -> RangeInclusive<Height> {
        self.first..=self.anchor.body.height
    }

    /// The file's next bytes, and the last block in them.
    pub async fn next(&mut self) -> Result<Option<(Vec<u8>, Height)>, Error> {
        if self.done >= self.anchor.body.height {
            return Ok(None);
        }
        let (run, _) = self.archive.in_time(self.follower.fetch(&self.anchor)).await?;
        let mut bytes = Vec::new();
        if self.done < self.first {
            bytes.extend(MAGIC.iter().chain(&FORMAT.to_le_bytes()));
            let cluster = self.archive.cluster();
            file::append(
                &mut bytes,
                &Preamble {
                    cluster: cluster.members().cluster(),
                    first: self.first,
                    history: run.history,
                    anchor: self.anchor.clone(),
                    changes: cluster.epoch_chain().changes_through(self.anchor.epoch),
                },
            );
        }
        self.done += run.blocks.len() as u64;
        let frames = run.blocks.into_iter().map(Frame::Block).chain([Frame::Path(run.path)]);
        frames.for_each(|frame| file::append(&mut bytes, &frame));
        Ok(Some((bytes, self.done)))
    }
}
