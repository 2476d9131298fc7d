//! Checks an export's signatures and links, and runs its blocks again.

use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use quorate_app::Applications;
use quorate_client::config::Cluster;
use quorate_client::entropy::random_bytes;
use quorate_replica::execution::StoreError;
use quorate_types::crypto::Verifier;
use quorate_types::membership::Membership;
use quorate_types::message::Checkpoint;
use quorate_types::proof::{Block, Chain, HeaderProof};
use quorate_types::{Height, Rulebook};

use super::Rerun;
use super::file::{self, FORMAT, Frame, MAGIC, Preamble, ReadError};

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error(transparent)]
    Retired(quorate_types::proof::Unreached),
    #[error("it is not an export")]
    NotAnExport,
    #[error("it is in format {0}, and this program reads format {FORMAT}")]
    Format(u32),
    #[error("cannot read it: {0}")]
    Io(io::Error),
    #[error("the scratch store failed: {0}")]
    Store(#[from] StoreError),
    #[error("block {0} needs {1}, which this program lacks. Audit it with the program that the cluster runs")]
    Outdated(Height, Rulebook),
    #[error("{0}")]
    Unsound(String),
    #[error("it is truncated: it ends after block {whole}, and should go on to block {last}")]
    Truncated { whole: Height, last: Height },
    #[error("block {height} is the first that differs: {cause}")]
    Differs { height: Height, cause: String },
}

pub struct Audit<R> {
    file: R,
    members: Arc<Membership>,
    verifier: Verifier,
    header_proof: HeaderProof,
    chain: Chain,
    /// `None` if the file does not start at block 1, since it holds no state to start from.
    replay: Option<Rerun>,
    first: Height,
    read: Height,
    proven: Height,
    pub operations: u64,
}

impl<R: Read> Audit<R> {
    /// The replayed state goes in `scratch`, an empty folder.
    pub fn open(
        mut file: R,
        (known, trust_retired_keys): (&Cluster, bool),
        applications: Applications,
        scratch: &Path,
    ) -> Result<Self, AuditError> {
        let in_preamble = |error| match error {
            ReadError::Ended => AuditError::Unsound("it is truncated: it ends before its first block".into()),
            ReadError::Damaged(cause) => AuditError::Unsound(format!("its preamble is damaged: {cause}")),
            ReadError::Io(error) => AuditError::Io(error),
        };
        if file::read_array(&mut file).map_err(in_preamble)? != *MAGIC {
            return Err(AuditError::NotAnExport);
        }
        match u32::from_le_bytes(file::read_array(&mut file).map_err(in_preamble)?) {
            FORMAT => {}
            other => return Err(AuditError::Format(other)),
        }
        let Preamble { cluster, first, history, anchor, changes } = file::read(&mut file).map_err(in_preamble)?;
        let (epoch_chain, members) = (known.epoch_chain(), known.epoch_chain().first().clone());
        if cluster != members.cluster() {
            return Err(AuditError::Unsound(format!(
                "it is from another cluster: {cluster:.16}, and not {:.16}",
                members.cluster()
            )));
        }
        if !trust_retired_keys {
            epoch_chain.require_trusted(anchor.epoch).map_err(AuditError::Retired)?;
        }
        let mut verifier = Verifier::new(random_bytes());
        let epoch_chain =
            epoch_chain.extended_to(anchor.epoch, &changes).map_err(|why| AuditError::Unsound(why.to_string()))?;
        let header_proof = verifier.verify(&epoch_chain.as_of(anchor.epoch), HeaderProof { anchor, path: Vec::new() });
        let header_proof = header_proof
            .map_err(|flaw| AuditError::Unsound(format!("in the signatures of its last header, {flaw}")))?
            .into_inner();
        if !(Height(1)..=header_proof.anchor.body.height).contains(&first) {
            return Err(AuditError::Unsound(format!("its preamble is damaged: it cannot start at block {first}")));
        }
        let replay = if first == Height(1) { Rerun::new(known, applications, scratch)? } else { None };
        let chain = Chain::after(history);
        Ok(Self {
            file,
            members,
            verifier,
            header_proof,
            chain,
            replay,
            first,
            read: first - 1,
            proven: first - 1,
            operations: 0,
        })
    }

    pub fn heights(&self) -> RangeInclusive<Height> {
        self.first..=self.header_proof.anchor.body.height
    }

    /// What the replay has come to, if there is one.
    pub fn state(&self) -> Option<Checkpoint> {
        self.replay.as_ref().map(Rerun::checkpoint)
    }

    /// Checks one more frame, and returns how far it has read. `None` means that the whole file is sound.
    pub fn check_next_frame(&mut self) -> Result<Option<Height>, AuditError> {
        if self.proven == *self.heights().end() {
            return match file::read_array::<1>(&mut self.file) {
                Err(ReadError::Ended) => Ok(None),
                Err(ReadError::Io(error)) => Err(AuditError::Io(error)),
                _ => Err(AuditError::Unsound(format!("it has stray bytes after its last block, {}", self.read))),
            };
        }
        if let Some(block) = self.next_linked()?
            && let Some(difference) = self.run(&block)?
        {
            let cause = match self.is_signed_so_far() {
                true => {
                    format!("{difference}. The cluster signed it, so it ran other applications, or too many of it lied")
                }
                false => format!("{difference}, and it is not shown to be a block that the cluster signed"),
            };
            return Err(AuditError::Differs { height: block.header.height, cause });
        }
        Ok(Some(self.read))
    }

    fn next_linked(&mut self) -> Result<Option<Block>, AuditError> {
        let (whole, last) = (self.read, *self.heights().end());
        let differs = |cause: String| AuditError::Differs { height: last.min(whole + 1), cause };
        match file::read(&mut self.file) {
            Ok(Frame::Block(block)) => {
                if block.header.height != whole + 1 {
                    return Err(differs(format!("block {} stands in its place", block.height())));
                }
                self.chain.push(&block).map_err(|flaw| differs(flaw.to_string()))?;
                self.read += 1;
                Ok(Some(block))
            }
            Ok(Frame::Path(path)) => {
                self.header_proof.path = path;
                let unproven = format!(
                    "blocks {} to {whole} are not shown to be ones that the cluster signed",
                    whole.min(self.proven + 1)
                );
                self.chain.end_with(&self.header_proof).map_err(|_| AuditError::Unsound(unproven))?;
                self.proven = whole;
                Ok(None)
            }
            Err(ReadError::Ended) if whole == last => {
                Err(AuditError::Unsound(format!("it is truncated: it ends just after block {last}")))
            }
            Err(ReadError::Ended) => Err(AuditError::Truncated { whole, last }),
            Err(ReadError::Damaged(cause)) => Err(differs(cause)),
            Err(ReadError::Io(error)) => Err(AuditError::Io(error)),
        }
    }

    /// Reads on to the next path.
    fn is_signed_so_far(&mut self) -> bool {
        loop {
            match self.next_linked() {
                Ok(Some(_)) => {}
                other => return other.is_ok(),
            }
        }
    }

    /// Returns how the block differs from a sound one, if it does.
    fn run(&mut self, block: &Block) -> Result<Option<String>, AuditError> {
        self.operations += block.operations().count() as u64;
        if let Err(flaw) = self.verifier.verify(&self.members, block) {
            return Ok(Some(format!("in its requests, {flaw}")));
        }
        self.replay.as_mut().map_or(Ok(None), |replay| replay.run(block))
    }
}
