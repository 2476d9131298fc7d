//! Checks a change against the running cluster, submits it, and brings the cluster file up to date.

use std::sync::Once;
use std::time::{Duration, Instant};

use quorate_app::ledger;
use quorate_client::clock::unix_time;
use quorate_client::config::Cluster;
use quorate_client::survey::{self, Survey};
use quorate_client::{Archive, Error, Operation, Reply};
use quorate_replica::execution::{amended, check_approvals, required_signers};
use quorate_types::membership::Membership;
use quorate_types::message::{
    Approvals, Change, Governance, Party, Proposal, Rejection, ReplicaReport, SYSTEM, SystemOp,
};
use quorate_types::{Addresses, Epoch, Height, Millis, ReplicaId, Versions, codec};
use serde_json::json;

use super::allowance::{require_allowances, show_setting};
use super::change_command::Draft;
use super::{deploy, show_rights};
use crate::cli::data::Caller;
use crate::cli::output_file::{OutputFile, is_stream};
use crate::cli::{Failure, Output, Target, files};
use crate::config::SignedProposal;
use crate::render::cluster::{Status, UPGRADE};
use crate::render::{Bytes, change, party, returned};

const POLL: Duration = Duration::from_millis(100);
/// A member that has yet to move does not answer, and the rest may be no quorum.
const POLL_PATIENCE: Duration = Duration::from_secs(2);

pub struct Session<'a> {
    caller: &'a Caller,
    output: Output,
    /// It connects before the change, which may take this key's right to connect.
    archive: Archive,
    cluster: Cluster,
    governance: Governance,
    /// A direct change is both proposed and enacted.
    warned: Once,
}

fn refused(why: Rejection) -> Failure {
    Error::Rejected(why).into()
}

impl<'a> Session<'a> {
    pub async fn open(caller: &'a Caller, output: Output) -> Result<Self, Failure> {
        let archive = caller.target.archive()?;
        let governance = caller.target.client()?.run(Operation::governance()).await.map_err(Error::of_read)?.result;
        Ok(Self {
            cluster: archive.reach(governance.epoch).await?,
            caller,
            output,
            archive,
            governance,
            warned: Once::new(),
        })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub async fn propose(
        &self,
        Draft { mut change, mut names, upload }: Draft,
        lifetime: Option<Duration>,
    ) -> Result<Proposal, Failure> {
        if let Change::AddLearner { id, .. } | Change::Replace { id, .. } = &mut change {
            *id = self.governance.highest_id.saturating_add(1);
        }
        let version = self.cluster.members().version();
        if version < 2 && !std::mem::take(&mut names).is_empty() {
            self.output.warn("no name is kept, since names need version 2 of the rules");
        }
        let lifetime = lifetime.filter(|_| version >= 2);
        let expiry = lifetime.map(|lifetime| unix_time() + lifetime.as_millis() as Millis);
        let proposal =
            Proposal { cluster: self.governance.cluster, serial: self.governance.serial, expiry, names, change };
        if let Change::SetAllowance(..) = proposal.change {
            require_allowances(&self.cluster)?;
        }
        if proposal.version() > version {
            return Err(Failure::no(
                format!("the cluster runs version {version} of the rules, which lacks this change"),
                UPGRADE,
            ));
        }
        if let Some(file) = upload {
            deploy::upload(&self.caller.client()?, &file).await?;
        }
        self.next_members(&proposal).map(|_| proposal)
    }

    /// `None` if the change leaves the members alone.
    fn next_members(&self, proposal: &Proposal) -> Result<Option<Membership>, Failure> {
        if !proposal.change.ends_the_epoch() {
            return Ok(None);
        }
        let next = amended(self.cluster.members(), self.governance.highest_id, proposal).map_err(refused)?;
        // Only the cluster file knows where the founders are.
        let addresses =
            next.all().map(|(id, _)| next.charter().addresses.get(&id).unwrap_or_else(|| self.cluster.addresses(id)));
        if let Some(taken) = Addresses::repeated(addresses) {
            return Err(Failure::no(
                format!("the address {taken} is another member's"),
                "Choose another with --peers or --clients. A new key on the same host takes rotate-key",
            ));
        }
        next.faults().warning().iter().for_each(|warning| self.warned.call_once(|| self.output.warn(warning)));
        Ok(Some(next))
    }

    pub async fn enact(
        self,
        SignedProposal { proposal, mut approvals }: SignedProposal,
        force: bool,
    ) -> Result<(), Failure> {
        check_approvals(self.cluster.members(), &self.governance, &proposal, &approvals).map_err(refused)?;
        let (change, words) = (proposal.change.clone(), change::of_proposal(&proposal, Some(&self.cluster)));
        if let Some(next) = self.next_members(&proposal)? {
            if !force && let Change::Upgrade(_) = change {
                self.require_programs_with(&next.charter().versions).await?;
            }
            if self.cluster.members().version() >= 2 {
                self.show_presence(&next, &proposal, &mut approvals).await?;
            }
            if !force {
                self.require_live_quorum(&next, &change).await?;
            }
        }
        let enactment = Operation::custom(SYSTEM, codec::encode(&SystemOp::Enact(proposal, approvals)));
        let reply = deploy::when_compiled(self.caller, enactment).await?;
        match &change {
            Change::Grant(key, _) | Change::Revoke(key, _) => {
                show_rights(key, &decoded(reply)?, self.caller, self.output).await
            }
            Change::Deploy { .. } | Change::Disable(_) => deploy::show(&decoded(reply)?, self.output),
            Change::SetAllowance(key, mib_per_hour) => show_setting(key, *mib_per_hour, &reply, self.output),
            Change::ReplaceKey { .. } => {
                let reply = decoded::<Party>(reply)?;
                if reply.result.keys.len() > 1 {
                    self.output
                        .warn("the party has other keys. If a thief may have added one, do it again with --alone");
                }
                self.output.reply(&reply, party::as_json(&reply.result), party::in_words(&reply.result))
            }
            Change::Run(application, operation) => {
                let bytes = &reply.result;
                let words = returned(*application, operation, bytes).filter(|_| *application == ledger::ID);
                let plain =
                    if bytes.is_empty() { "OK".into() } else { words.map_or_else(|| Output::raw(bytes), Vec::from) };
                self.output.reply(&reply, json!({"value": Bytes::from(reply.result.clone())}), plain)
            }
            Change::NameClients => self.output.reply(&reply, json!({}), format!("Done: {words}.")),
            _ => self.conclude((&change, &words), &decoded(reply)?).await,
        }
    }

    /// Adds the signatures of the next epoch's voters. One that has just started gets a moment.
    async fn show_presence(
        &self,
        next: &Membership,
        proposal: &Proposal,
        approvals: &mut Approvals,
    ) -> Result<(), Failure> {
        let (target, now, needed) = (&self.caller.target, self.cluster.members(), required_signers::needed_keys(next));
        let deadline = Instant::now() + POLL_PATIENCE;
        loop {
            let asks = required_signers::needs_voters(now, next);
            if asks {
                let signed = survey::attestations(&self.cluster, &target.key()?, proposal, target.timeout).await;
                approvals.extend(signed.into_iter().filter(|(key, _)| needed.contains(key)));
            }
            match required_signers::check(now, next, &proposal.change, approvals) {
                Err(_) if asks && Instant::now() < deadline => tokio::time::sleep(POLL).await,
                verdict => return verdict.map_err(refused),
            }
        }
    }

    async fn require_programs_with(&self, wanted: &Versions) -> Result<(), Failure> {
        let target = &self.caller.target;
        let Survey { answers, .. } = survey::versions(&self.cluster, &target.key()?, target.timeout).await;
        let doubts = Vec::from_iter(answers.iter().filter_map(|(id, answer)| match answer {
            Ok(known) => wanted.beyond(known).next().map(|lacking| format!("replica {id} lacks {lacking}")),
            Err(_) => Some(format!("replica {id} does not answer")),
        }));
        match doubts.is_empty() {
            true => Ok(()),
            false => Err(Failure::no(
                format!("{}. Nothing was changed", doubts.join("; ")),
                "Start the new program there first. With --force, a replica that lacks it stops until it has it",
            )),
        }
    }

    async fn require_live_quorum(&self, next: &Membership, change: &Change) -> Result<(), Failure> {
        let target = &self.caller.target;
        let key = target.key()?;
        let status = Status::new(&survey::statuses(&self.cluster, &key, target.timeout).await, &key.public(), None);
        let restarts = |id| matches!(change, Change::RotateKey(its, _) | Change::SetAddresses(its, _) if *its == id);
        let is_live =
            |id| !restarts(id) && status.replicas.iter().any(|replica| replica.id == id && replica.is_sound());
        let (live, absent): (Vec<_>, Vec<_>) = next.voters().partition(|&id| is_live(id));
        match next.faults().quorum() {
            quorum if live.len() < quorum => Err(Failure::no(
                format!(
                    "this would leave no live quorum: it takes {quorum} voters, and {} would be running. \
                     Replicas {absent:?} are down, behind or must restart. Nothing was changed",
                    live.len()
                ),
                "Bring them back first. --force makes the change all the same, but a member that has yet to join or \
                 rejoin needs a quorum without it, and may then wait for ever",
            )),
            _ => Ok(()),
        }
    }

    async fn conclude(self, (change, words): (&Change, &str), reply: &Reply<Epoch>) -> Result<(), Failure> {
        let (epoch, target) = (reply.result, &self.caller.target);
        let mut lines = vec![format!("Done: {words}. Epoch {epoch} begins after block {}.", reply.height)];
        let mut json = json!({"epoch": epoch, "fingerprint": null});
        match self.archive.reach(epoch).await.map_err(Failure::from).and_then(|cluster| pin(target, &cluster)) {
            Ok(cluster) => {
                let fingerprint = cluster.epoch_chain().fingerprint().to_string();
                lines.push(format!(
                    "The cluster file has been rewritten, and its fingerprint is {fingerprint}. Others update theirs with: quorate admin pin"
                ));
                json["fingerprint"] = fingerprint.into();
            }
            Err(why) => self.output.warn(format_args!("{why}. To rewrite the cluster file: quorate admin pin")),
        }
        match *change {
            Change::AddLearner { id, .. } => {
                json["id"] = id.into();
                lines.push("Next, on its host and with any copy of the cluster file: quorate node init".into());
            }
            Change::Replace { old, id, .. } => {
                json["id"] = id.into();
                lines.push(format!(
                    "Next, on its host and with any copy of the cluster file: quorate node init. Once it runs and has caught \
                     up, it takes over. When `status` no longer lists replica {old}, stop that, and run: quorate admin pin"
                ));
            }
            Change::Remove(id) if self.new_epoch_is_stable(reply).await => {
                lines.push(format!("Replica {id} can now be stopped."))
            }
            Change::Remove(id) => lines.push(format!(
                "Keep replica {id} running, and restart no member with that file, until `status` shows a stable \
                 checkpoint from {} on.",
                reply.height
            )),
            Change::RotateKey(id, _) | Change::SetAddresses(id, _) if !self.others_have_entered(epoch, id).await => {
                lines.push(format!(
                    "Keep replica {id} running as it is until `status` shows another member in epoch {epoch}: they may \
                     have to hear of the change from it. Then restart it as changed."
                ))
            }
            Change::RotateKey(id, _) => lines.push(format!("Now restart replica {id} with its new key.")),
            Change::SetAddresses(id, _) => lines.push(format!("Now restart replica {id} at its new address.")),
            _ => {}
        }
        self.output.reply(reply, json, lines.join("\n"))
    }

    async fn new_epoch_is_stable(&self, reply: &Reply<Epoch>) -> bool {
        let is_stable =
            |its: &&ReplicaReport| its.epoch >= reply.result && its.stable_checkpoint >= Height(reply.height);
        self.comes_true(|Survey { cluster, answers }| {
            answers.values().flatten().filter(is_stable).count() >= cluster.members().faults().weak_quorum()
        })
        .await
    }

    /// More of them than may lie, or all that there are.
    async fn others_have_entered(&self, epoch: Epoch, changed: ReplicaId) -> bool {
        self.comes_true(|Survey { cluster, answers }| {
            let others = || answers.iter().filter(|(id, _)| **id != changed).map(|(_, answer)| answer);
            let entered = others().flatten().filter(|its| its.epoch >= epoch).count();
            entered >= cluster.members().faults().weak_quorum().min(others().count())
        })
        .await
    }

    async fn comes_true(&self, condition: impl Fn(&Survey<ReplicaReport>) -> bool) -> bool {
        let (cluster, target) = (self.archive.cluster(), &self.caller.target);
        let Ok(key) = target.key() else { return false };
        let wait = async {
            while !condition(&survey::statuses(&cluster, &key, POLL_PATIENCE).await) {
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::time::timeout(target.timeout, wait).await.is_ok()
    }
}

fn decoded<T: borsh::BorshDeserialize>(
    Reply { height, request, result, .. }: Reply<Vec<u8>>,
) -> Result<Reply<T>, Error> {
    Ok(Reply::new(Height(height), request, codec::decode(&result).map_err(|_| Error::UnexpectedResult)?))
}

/// Returns what the file then says. The file is read again, since another process may have added to it.
pub fn pin(target: &Target, known: &Cluster) -> Result<Cluster, Failure> {
    let path = target.cluster_file()?;
    let text = if is_stream(path) { target.cluster()?.to_toml_with_changes() } else { files::read_text(path)? };
    let unfit =
        |cause| Failure::at(path, format!("it cannot take the changes: {cause}"), "Use a copy as quorate wrote it");
    let updated = known.update(text.clone(), &Cluster::parse(&text).map_err(unfit)?);
    let pinned = Cluster::parse(&updated).map_err(unfit)?;
    if updated != text || is_stream(path) {
        OutputFile::rewrite(path, &updated)?;
    }
    Ok(pinned)
}
