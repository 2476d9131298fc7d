//! `admin`: proposes a change, gathers approvals for it offline, and submits it.

mod allowance;
mod change_command;
mod deploy;
mod enact;
mod hand_over;
mod retire;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use change_command::{ChangeCommand, Draft};
use clap::{Args, Subcommand};
use enact::Session;
use quorate_app::modules;
use quorate_client::clock::unix_time;
use quorate_client::config::Cluster;
use quorate_client::{Error, Operation, Reply};
use quorate_types::crypto::PublicKey;
use quorate_types::limits::{MAX_LISTED_KEYS, MAX_PROPOSAL_LIFETIME};
use quorate_types::message::{Approvals, Change, Module, Proposal, Retirement, Rights};
use quorate_types::{Millis, Name, Names, Versions};
use serde_json::json;

use super::data::Caller;
use super::files::{advise, require_absent, write_public};
use super::module::ModuleFile;
use super::output_file::OutputFile;
use super::{Failure, Output};
use crate::config::SignedProposal;
use crate::render::cluster::UPGRADE;
use crate::render::{self, change, rights};

#[derive(Args)]
#[command(
    after_help = "With one admin, or a threshold of 1, name the change directly. Otherwise: propose, approve, submit."
)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
    /// Make a change even if a quorum must restart for it, or an upgrade that some member is not known to have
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
        /// How long it can be enacted for, up to 30 days
        #[arg(long = "for", global = true, default_value = "7days", value_name = "DURATION", value_parser = parse_lifetime)]
        lifetime: Duration,
        #[command(subcommand)]
        change_command: ChangeCommand,
    },
    /// Say what a proposal does and who has approved it, offline
    Show { file: PathBuf },
    /// Sign a proposal offline, as an admin or with a key that it brings in
    Approve { file: PathBuf },
    /// Enact a proposal; several copies of one pool their approvals
    Submit {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    #[command(flatten)]
    Now(ChangeCommand),
    /// Send a module's file again, if its proposer has since sent another or is no admin any more
    Upload {
        #[arg(value_name = "FILE.wasm")]
        file: PathBuf,
    },
    /// Have the leader give up the lead, as before work on its host; it takes that replica's key, or a sole approver's
    HandOver,
    /// Add the changes since to the cluster file, which then trusts no retired key
    Pin,
    /// Say what a key may make each replica keep, and what it has used of that
    Allowance {
        /// A card, or a public key; only admins may name another's [default: this key]
        #[arg(value_name = "CARD")]
        public_key: Option<OsString>,
    },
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
        if matches!(
            command,
            Command::Propose { .. }
                | Command::Show { .. }
                | Command::Approve { .. }
                | Command::Pin
                | Command::HandOver
                | Command::Upload { .. }
        ) {
            caller.refuse_receipt()?;
        }
        match command {
            Command::Propose { file, lifetime, change_command } => {
                require_absent(&file)?;
                let (proposal, cluster) = if let ChangeCommand::Retire = change_command {
                    target.cluster().map(|it| (Retirement::proposal(it.members().cluster()), it))?
                } else {
                    let session = Session::open(&caller, output).await?;
                    let change = change_command.into_change(newest, session.cluster())?;
                    (session.propose(change, Some(lifetime)).await?, session.cluster().clone())
                };
                let signed_proposal = SignedProposal { proposal, approvals: Approvals::new() };
                write_public(&file, &signed_proposal.to_toml())?;
                show(&signed_proposal, &cluster, output)
            }
            Command::Show { file } => {
                let cluster = target.cluster()?.recalled();
                show(&load(&file, &cluster)?, &cluster, output)
            }
            Command::Approve { file } => {
                let (cluster, key) = (target.cluster()?.recalled(), target.key()?);
                let mut signed_proposal = load(&file, &cluster)?;
                if !cluster.members().charter().admins.contains(&key.public())
                    && !brings_in(&signed_proposal.proposal, &key.public())
                {
                    return Err(Failure::no(
                        "this key is not an admin's in the cluster file",
                        "Give --key one that is, or if the admins have changed: quorate admin pin",
                    ));
                }
                require_current(&file, &signed_proposal.proposal)?;
                signed_proposal.approvals.extend([signed_proposal.proposal.approve(&key)]);
                OutputFile::rewrite(&file, &signed_proposal.to_toml())?;
                show(&signed_proposal, &cluster, output)
            }
            Command::Submit { files } => {
                let signed_proposal = pooled(&files, &target.cluster()?)?;
                match signed_proposal.proposal.change {
                    Change::Retire => retire::submit(target, signed_proposal.approvals, output).await,
                    _ => Session::open(&caller, output).await?.enact(signed_proposal, force).await,
                }
            }
            Command::Now(change_command) if change_command.needs_cluster() => {
                let session = Session::open(&caller, output).await?;
                let proposal = session.propose(change_command.into_change(newest, session.cluster())?, None).await?;
                let approvals = Approvals::from([proposal.approve(&target.key()?)]);
                session.enact(SignedProposal { proposal, approvals }, force).await
            }
            // These need no serial, so they void no proposal that is going round.
            Command::Now(change_command) => match change_command.into_change(newest, &target.cluster()?)? {
                Draft { change: Change::Grant(key, permits), names, .. } => {
                    let reply = caller.run(Operation::grant(key, permits)).await?;
                    for (key, name) in names {
                        let named = target.client()?.run(Operation::set_name(key, name)).await;
                        named
                            .err()
                            .iter()
                            .for_each(|why| output.warn(format_args!("its name is not kept: {why}. {UPGRADE}")));
                    }
                    show_rights(&key, &reply, &caller, output).await
                }
                Draft { change: Change::Revoke(key, permits), .. } => {
                    show_rights(&key, &caller.run(Operation::revoke(key, permits)).await?, &caller, output).await
                }
                Draft { change: Change::SetAllowance(key, mib_per_hour), .. } => {
                    allowance::set(key, mib_per_hour, &caller, output).await
                }
                _ => {
                    let approval = Retirement::proposal(target.cluster()?.members().cluster()).approve(&target.key()?);
                    retire::submit(target, Approvals::from([approval]), output).await
                }
            },
            Command::Upload { file } => {
                let file = ModuleFile::load(&file)?;
                deploy::upload(&caller.client()?, &file).await?;
                output.result(
                    json!({"digest": file.digest.to_string()}),
                    format!("Uploaded. Its SHA-256 is {}.", file.digest),
                )
            }
            Command::HandOver => hand_over::run(target, output).await,
            Command::Pin => {
                let survey = target.survey().await?;
                survey.require_quorum()?;
                let pinned = enact::pin(target, &survey.cluster)?;
                let (epoch, fingerprint) = (pinned.members().epoch(), pinned.epoch_chain().fingerprint().to_string());
                let plain = format!(
                    "The cluster file trusts the members from epoch {epoch} on. Its fingerprint is {fingerprint}."
                );
                output.result(json!({"epoch": epoch, "fingerprint": fingerprint}), plain)
            }
            Command::Allowance { public_key } => allowance::show(public_key.as_deref(), &caller, output).await,
            Command::Keys { from } => {
                let reply = caller.run(Operation::keys(from)).await?;
                let next = reply.result.get(MAX_LISTED_KEYS - 1).map(|(key, _)| key.to_string());
                let (cluster, listed) =
                    (target.cluster()?.recalled(), reply.result.iter().map(|(key, _)| *key).collect());
                let clients = match cluster.members().version() {
                    ..2 => Names::new(),
                    _ => target.client()?.run(Operation::names(listed)).await.map_err(Error::of_read)?.result,
                };
                let name = |key| {
                    clients.get(&key).filter(|_| !cluster.members().charter().has_key(&key)).or(cluster.name(&key))
                };
                let modules = modules_in(reply.result.iter().map(|(_, its)| its), &caller).await;
                let as_json = |(key, its): &(_, _)| {
                    let mut json = rights::as_json(key, its, &modules);
                    json["name"] = json!(name(*key));
                    json
                };
                let keys = Vec::from_iter(reply.result.iter().map(as_json));
                let lines = reply.result.iter().map(|(key, its)| {
                    format!("{key}{} may {}", Name::aside(name(*key)), rights::in_words(its, &modules))
                });
                output.page(&reply, json!({"keys": keys, "next": next}), lines, next)
            }
        }
    }
}

fn parse_lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_secs(1)..=Duration::from_millis(MAX_PROPOSAL_LIFETIME);
    if allowed.contains(&lifetime) { Ok(lifetime) } else { Err("a proposal lasts from 1s to 30days".into()) }
}

/// Whether the key signs to show that somebody holds it. Version 1 has no such signatures, and no expiry either.
fn brings_in(proposal: &Proposal, key: &PublicKey) -> bool {
    match &proposal.change {
        _ if proposal.expiry.is_none() => false,
        Change::SetAdmins { admins, .. } => admins.contains(key),
        Change::RotateKey(_, new) => new == key,
        _ => false,
    }
}

/// One that expires too far ahead could be kept, and enacted when that time is near.
fn require_current(path: &Path, proposal: &Proposal) -> Result<(), Failure> {
    const CLOCK_ERROR: Millis = 3_600_000;
    let now = unix_time();
    match proposal.expiry.filter(|expiry| !(now..=now + MAX_PROPOSAL_LIFETIME + CLOCK_ERROR).contains(expiry)) {
        Some(expiry) => Err(Failure::no(
            format!("the expiry of {}, {}, is not within the next 30 days", path.display(), render::time(expiry.0)),
            "Check this machine's clock, or propose it again",
        )),
        None => Ok(()),
    }
}

fn load(path: &Path, cluster: &Cluster) -> Result<SignedProposal, Failure> {
    let signed_proposal =
        SignedProposal::load(path).map_err(advise("Give a file that `quorate admin propose` wrote"))?;
    match (signed_proposal.proposal.cluster, cluster.members().cluster()) {
        (its, own) if its == own => Ok(signed_proposal),
        (its, own) => Err(Failure::no(
            format!("{} is for another cluster: {its:.16}, and not {own:.16}", path.display()),
            "Give --cluster that cluster's file",
        )),
    }
}

fn pooled(files: &[PathBuf], cluster: &Cluster) -> Result<SignedProposal, Failure> {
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

fn show(
    SignedProposal { proposal, approvals }: &SignedProposal,
    cluster: &Cluster,
    output: Output,
) -> Result<(), Failure> {
    let (charter, what) = (cluster.members().charter(), change::of_proposal(proposal, Some(cluster)));
    let counted = approvals.keys().filter(|key| charter.admins.contains(key)).count();
    let line = |key| match (charter.admins.contains(key), brings_in(proposal, key)) {
        (true, _) => format!("\n  {key}{}", Name::aside(cluster.name(key))),
        (_, true) => format!("\n  {key} (a new key, which shows only that it is held)"),
        _ => format!("\n  {key} (not an admin)"),
    };
    let expiry = proposal.expiry.map(|expiry| render::time(expiry.0));
    let newcomers = match &proposal.change {
        Change::SetAdmins { admins, threshold } if expiry.is_some() => {
            let signed = approvals.keys().filter(|key| admins.contains(key)).count();
            format!(" It needs {threshold} of the new admins too, and has {signed}.")
        }
        _ => String::new(),
    };
    let plain = format!(
        "Proposal with serial {} for cluster {:.16}:\n  {what}\n{}\nIt has {counted} of the {} approvals that it needs.{newcomers}{}",
        proposal.serial,
        proposal.cluster,
        expiry.as_ref().map_or("It never expires.".into(), |expiry| format!("It expires at {expiry}.")),
        charter.threshold,
        String::from_iter(approvals.keys().map(line)),
    );
    let json = json!({
        "cluster": proposal.cluster.to_string(),
        "serial": proposal.serial,
        "words": what,
        "expiry": expiry,
        "approvals": Vec::from_iter(approvals.keys().map(ToString::to_string)),
        "threshold": charter.threshold,
    });
    output.result(json, plain)
}

/// Only for their names, so a failure to read them is none of the command's.
async fn modules_in(mut rights: impl Iterator<Item = &Rights>, caller: &Caller) -> Vec<Module> {
    match rights.any(|its| its.exceptions.keys().any(|app| modules::OWN_IDS.contains(app))) {
        true => caller.read(Operation::modules()).await.map(|reply| reply.result).unwrap_or_default(),
        false => Vec::new(),
    }
}

async fn show_rights(key: &PublicKey, reply: &Reply<Rights>, caller: &Caller, output: Output) -> Result<(), Failure> {
    let (its, modules) = (&reply.result, modules_in([&reply.result].into_iter(), caller).await);
    let plain = format!("From block {} on, key {key:.16} may {}.", reply.height + 1, rights::in_words(its, &modules));
    output.reply(reply, rights::as_json(key, its, &modules), plain)
}
