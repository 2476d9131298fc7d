//! `admin`: proposes a change, gathers approvals for it offline, and submits it.

mod enact;
mod retire;
mod wish;

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use enact::Session;
use serde_json::json;
use wish::Wish;

use super::data::Caller;
use super::draft::Draft;
use super::files::{advise, require_absent, write_public};
use super::{Failure, Output};
use crate::client::{Operation, Reply};
use crate::config::{Cluster, Petition};
use crate::crypto::PublicKey;
use crate::message::{Approvals, Change, Retirement, Rights};
use crate::types::Versions;
use crate::types::limits::MAX_LISTED_KEYS;
use crate::view::{change, rights};

#[derive(Args)]
#[command(
    after_help = "With one admin, or a threshold of 1, name the change directly. Otherwise: propose, approve, submit."
)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
    /// Make a change even if it leaves no quorum running, or an upgrade that some member is not known to have
    #[arg(long, global = true)]
    force: bool,
    #[command(flatten)]
    caller: Caller,
}

#[derive(Subcommand)]
enum Command {
    /// Write a change to a file, for admins to approve
    Propose {
        /// It is never overwritten
        file: PathBuf,
        #[command(subcommand)]
        wish: Wish,
    },
    /// Say what a proposal does and who has approved it, offline
    Show { file: PathBuf },
    /// Add this key's approval to a proposal, offline
    Approve { file: PathBuf },
    /// Enact a proposal; several copies of one pool their approvals
    Submit {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    #[command(flatten)]
    Now(Wish),
    /// Add the changes since to the cluster file, which then trusts no retired key
    Pin,
    /// List the keys that the genesis or an admin has named
    Keys {
        /// Where the previous page said to continue
        #[arg(long, value_name = "PUBLIC_KEY")]
        from: Option<PublicKey>,
    },
}

impl Admin {
    pub async fn run(self, newest: Versions, output: Output) -> Result<(), Failure> {
        let Self { command, force, caller } = self;
        let target = &caller.target;
        if matches!(command, Command::Propose { .. } | Command::Show { .. } | Command::Approve { .. } | Command::Pin) {
            caller.refuse_receipt()?;
        }
        match command {
            Command::Propose { file, wish } => {
                require_absent(&file)?;
                let (proposal, cluster) = match wish.into_change(newest)? {
                    Change::Retire => target.cluster().map(|it| (Retirement::proposal(it.members().cluster()), it))?,
                    change => {
                        let session = Session::open(&caller, output).await?;
                        (session.propose(change)?, session.cluster().clone())
                    }
                };
                let petition = Petition { proposal, approvals: Approvals::new() };
                write_public(&file, &petition.to_toml())?;
                show(&petition, &cluster, output)
            }
            Command::Show { file } => {
                let cluster = target.cluster()?;
                show(&load(&file, &cluster)?, &cluster, output)
            }
            Command::Approve { file } => {
                let (cluster, key) = (target.cluster()?, target.key()?);
                let mut petition = load(&file, &cluster)?;
                if !cluster.members().charter().admins.contains(&key.public()) {
                    return Err(Failure::no(
                        "this key is not an admin's in the cluster file",
                        "Give --key one that is, or if the admins have changed: quorate admin pin",
                    ));
                }
                petition.approvals.extend([petition.proposal.approve(&key)]);
                Draft::rewrite(&file, &petition.to_toml())?;
                show(&petition, &cluster, output)
            }
            Command::Submit { files } => {
                let petition = pooled(&files, &target.cluster()?)?;
                match petition.proposal.change {
                    Change::Retire => retire::submit(target, petition.approvals, output).await,
                    _ => Session::open(&caller, output).await?.enact(petition, force).await,
                }
            }
            Command::Now(wish) => match wish.into_change(newest)? {
                // These need no serial, so they void no proposal that is going round.
                Change::Grant(key, permits) => {
                    show_rights(&key, &caller.run(Operation::grant(key, permits)).await?, output)
                }
                Change::Revoke(key, permits) => {
                    show_rights(&key, &caller.run(Operation::revoke(key, permits)).await?, output)
                }
                Change::Retire => {
                    let approval = Retirement::proposal(target.cluster()?.members().cluster()).approve(&target.key()?);
                    retire::submit(target, Approvals::from([approval]), output).await
                }
                change => {
                    let session = Session::open(&caller, output).await?;
                    let proposal = session.propose(change)?;
                    let approvals = Approvals::from([proposal.approve(&target.key()?)]);
                    session.enact(Petition { proposal, approvals }, force).await
                }
            },
            Command::Pin => {
                let survey = target.survey().await?;
                survey.require_quorum()?;
                let pinned = enact::pin(target, &survey.cluster)?;
                let (epoch, fingerprint) = (pinned.members().epoch(), pinned.lineage().fingerprint().to_string());
                let plain = format!(
                    "The cluster file trusts the members from epoch {epoch} on. Its fingerprint is {fingerprint}."
                );
                output.result(json!({"epoch": epoch, "fingerprint": fingerprint}), plain)
            }
            Command::Keys { from } => {
                let reply = caller.run(Operation::keys(from)).await?;
                let next = reply.result.get(MAX_LISTED_KEYS - 1).map(|(key, _)| key.to_string());
                let keys: Vec<_> = reply.result.iter().map(|(key, its)| rights::as_json(key, its)).collect();
                let lines = reply.result.iter().map(|(key, its)| format!("{key} may {}", rights::in_words(its)));
                output.page(&reply, json!({"keys": keys, "next": next}), lines, next)
            }
        }
    }
}

fn load(path: &Path, cluster: &Cluster) -> Result<Petition, Failure> {
    let petition = Petition::load(path).map_err(advise("Give a file that `quorate admin propose` wrote"))?;
    match (petition.proposal.cluster, cluster.members().cluster()) {
        (its, own) if its == own => Ok(petition),
        (its, own) => Err(Failure::no(
            format!("{} is for another cluster: {its:.16}, and not {own:.16}", path.display()),
            "Give --cluster that cluster's file",
        )),
    }
}

fn pooled(files: &[PathBuf], cluster: &Cluster) -> Result<Petition, Failure> {
    let mut whole = load(&files[0], cluster)?;
    for file in &files[1..] {
        let copy = load(file, cluster)?;
        if copy.proposal != whole.proposal {
            return Err(Failure::at(
                file,
                format!("it is not the same proposal as {}", files[0].display()),
                "Submit one proposal at a time",
            ));
        }
        whole.approvals.extend(copy.approvals);
    }
    Ok(whole)
}

fn show(Petition { proposal, approvals }: &Petition, cluster: &Cluster, output: Output) -> Result<(), Failure> {
    let (charter, words) = (cluster.members().charter(), change::in_words(&proposal.change));
    let counted = approvals.keys().filter(|key| charter.admins.contains(key)).count();
    let line = |key| format!("\n  {key}{}", if charter.admins.contains(key) { "" } else { " (not an admin)" });
    let plain = format!(
        "Proposal with serial {} for cluster {:.16}:\n  {words}\nIt has {counted} of the {} approvals that it needs.{}",
        proposal.serial,
        proposal.cluster,
        charter.threshold,
        String::from_iter(approvals.keys().map(line)),
    );
    let json = json!({
        "cluster": proposal.cluster.to_string(),
        "serial": proposal.serial,
        "words": words,
        "approvals": Vec::from_iter(approvals.keys().map(ToString::to_string)),
        "threshold": charter.threshold,
    });
    output.result(json, plain)
}

fn show_rights(key: &PublicKey, reply: &Reply<Rights>, output: Output) -> Result<(), Failure> {
    let plain = format!("From block {} on, key {key:.16} may {}.", reply.height + 1, rights::in_words(&reply.result));
    output.reply(reply, rights::as_json(key, &reply.result), plain)
}
