//! Failures and their exit codes. None can be made without saying what to do next.

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use quorate_client::config::ConfigError;
use quorate_types::message::{Rejection, RequestId};
use serde_json::json;

use super::Output;
use crate::daemon::DaemonError;
use crate::store::OpenError;
use crate::testnet::TestnetError;

const NO: u8 = 1;
const USAGE: u8 = 2;
const NO_QUORUM: u8 = 3;

pub const ASK_STATUS: &str = "See which replicas run: quorate status";
const MAKE_ROOM: &str = "Reads and deletes still work. Ask the operators to make room";
const NEEDS_VERSION_2: &str = "If `quorate status` shows version 1 of the rules, this needs: quorate admin upgrade";
const CHECK_LIMITS: &str = "Check this host's limits on memory, threads and open files";

pub struct Failure {
    code: u8,
    message: String,
    request: Option<RequestId>,
    /// The code with which an application refused.
    refusal: Option<String>,
    /// The command has printed its result, which is all that standard output may hold.
    reported: bool,
}

impl Failure {
    /// For a message that has its own advice.
    fn whole(code: u8, message: impl Display) -> Self {
        Self { code, message: message.to_string(), request: None, refusal: None, reported: false }
    }

    fn new(code: u8, what: impl Display, next: impl Display) -> Self {
        Self::whole(code, format_args!("{what}. {next}"))
    }

    pub fn no(what: impl Display, next: impl Display) -> Self {
        Self::new(NO, what, next)
    }

    pub fn usage(what: impl Display, next: impl Display) -> Self {
        Self::new(USAGE, what, next)
    }

    pub fn no_quorum(what: impl Display, next: impl Display) -> Self {
        Self::new(NO_QUORUM, what, next)
    }

    pub fn at(path: &Path, cause: impl ToString, next: impl Display) -> Self {
        Self::usage(ConfigError::at(path, cause), next)
    }

    /// The system would not give a thread, a signal handler or the like.
    pub fn of_host(error: impl Display) -> Self {
        Self::no(format_args!("cannot start: {error}"), CHECK_LIMITS)
    }

    /// The error that another `quorate` process ended with, advice and all.
    pub fn relayed(message: impl Display) -> Self {
        Self::whole(USAGE, message)
    }

    pub fn is_refusal(&self, code: &str) -> bool {
        self.refusal.as_deref() == Some(code)
    }

    pub fn after_result(self) -> Self {
        Self { reported: true, ..self }
    }

    /// Even if the report is still waiting for a reader, since a supervisor must see the end.
    pub fn exit_after(&self, patience: std::time::Duration) {
        let code = self.code.into();
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(patience);
            std::process::exit(code)
        });
    }

    pub fn report(self, output: Output) -> ExitCode {
        output.notice(format_args!("quorate: {self}"));
        self.conclude(output)
    }

    /// Clap's own words on standard error, since they have colour and the usage line.
    pub fn report_usage(error: &clap::Error, output: Output) -> ExitCode {
        let _ = error.print();
        Self::whole(USAGE, error.to_string().trim_start_matches("error: ").trim_end()).conclude(output)
    }

    fn conclude(self, output: Output) -> ExitCode {
        if output.json && !self.reported {
            let request = self.request.map(|id| id.to_string());
            let _ = output.result(json!({"error": self.message, "code": self.refusal, "request": request}), "");
        }
        self.code.into()
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<OpenError> for Failure {
    fn from(error: OpenError) -> Self {
        Self::whole(USAGE, error)
    }
}

impl From<TestnetError> for Failure {
    fn from(error: TestnetError) -> Self {
        Self::usage(error, "Check that its folder can be written and has room, and try again")
    }
}

/// A restart may help with exit 1, and will not with exit 2.
impl From<DaemonError> for Failure {
    fn from(error: DaemonError) -> Self {
        match &error {
            DaemonError::Store(_) => Self::no(error, "Check the disk and its free space, and start the replica again"),
            DaemonError::NoNetwork(_) => {
                Self::no(error, "Wait for the network, or set peer_listen and client_listen to addresses of this host")
            }
            DaemonError::NoRoom { .. } => Self::whole(NO, error),
            DaemonError::Runtime(_) => Self::no(error, CHECK_LIMITS),
            DaemonError::PortTaken(_) => Self::usage(error, "Stop whatever has that port, or give the replica another"),
            DaemonError::Config(why) if why.may_pass() => {
                Self::no(error, "Check the token, and start the replica again")
            }
            DaemonError::Open(why) if why.may_pass() => Self::whole(NO, error),
            DaemonError::Config(_) => Self::usage(error, "To check the replica's files: quorate doctor NODE.toml"),
            DaemonError::Irreparable(_) => Self::usage(
                error,
                "Found a new cluster from a backup, or from what is left: quorate backup save FILE --node NODE.toml",
            ),
            DaemonError::Open(_) | DaemonError::Diverged(_) => Self::whole(USAGE, error),
        }
    }
}

#[deny(clippy::wildcard_enum_match_arm, reason = "each error needs advice of its own")]
impl From<quorate_client::Error> for Failure {
    fn from(error: quorate_client::Error) -> Self {
        use quorate_client::Error::*;
        match &error {
            Rejected(why) => {
                let remedy = if error.needs_upgrade() { Some(NEEDS_VERSION_2) } else { remedy(why) };
                let failure = remedy.map_or_else(|| Self::whole(NO, &error), |next| Self::no(&error, next));
                Self { refusal: Some(why.code().into()), ..failure }
            }
            OutcomeUnknown(id) => {
                let what = "no quorum answered in time, so the outcome is unknown";
                Self { request: Some(*id), ..Self::no_quorum(what, format_args!("Ask later: quorate request {id}")) }
            }
            Revoked(id) => {
                let next = "Give --key one that may, and look the id up with `quorate request`";
                Self { request: Some(*id), ..Self::no_quorum(&error, next) }
            }
            AllowanceSpent(id) => {
                let next = "Wait for it to refill, or ask an admin for more. To see it: quorate admin allowance";
                Self { request: Some(*id), refusal: Some("allowance_spent".into()), ..Self::no(&error, next) }
            }
            DiskFull(id) => {
                Self { request: Some(*id), refusal: Some("disk_full".into()), ..Self::no(&error, MAKE_ROOM) }
            }
            NotSent => Self::no_quorum(error, "Try again, with a longer --timeout"),
            NoAnswer | Stopped => Self::no_quorum(error, ASK_STATUS),
            TooFewAnswers { .. } => {
                Self::no_quorum(error, "Start the replicas that are down, and see that firewalls pass UDP to them")
            }
            TooLarge(_) => Self::usage(error, "Send it in smaller parts"),
            Mismatch(_) => Self::usage(error, "Compare `quorate fingerprint` and `quorate --version` with an operator"),
            UnknownKey => Self::no(
                error,
                "Give --key a client's key that has not been replaced, or have an admin run `quorate admin grant`",
            ),
            Forbidden => {
                Self::no(error, "Give --key an admin's key, or have one run `quorate admin grant KEY --blocks`")
            }
            Pruned { first_kept } => {
                Self::no(&error, format_args!("Start at {first_kept}, or look in an earlier export"))
            }
            NoReceipt => Self::no(error, "Without --receipt, `quorate request` says whether it may still run"),
            SharedRequest(_) => Self::no(error, "Give that id, or next time ask for the receipt with the call"),
            NoSuchHeader(_) => Self::no(error, "Give another --from-header, or none"),
            ResultForgotten(_) => Self::no(error, "Do not repeat a write; a read can be asked again"),
            UnexpectedResult => Self::no(error, "Use the version of quorate that the replicas run"),
            Token(_) => Self::no(error, "Check the token, and try again"),
            Expired => Self::no(error, "Try again"),
            Misdated(id) => Self { request: Some(*id), ..Self::no(&error, format_args!("Ask: quorate request {id}")) },
            Retired => Self::no(error, "Get the new cluster's file from its admins"),
            _ => Self::no(error, ASK_STATUS),
        }
    }
}

/// Replicas must word a refusal alike for ever, so advice that names commands is added here.
/// There is none where the reason states the rule that was broken.
fn remedy(why: &Rejection) -> Option<&'static str> {
    Some(match why.code() {
        "permission_denied" => "Give --key one that has the right, or ask an admin",
        "unapproved" => "Enough admins must approve, each with --key: `quorate admin propose`, `approve` and `submit`",
        "stale_proposal" => {
            "Check that it was not enacted already. One that another has overtaken must be proposed and approved again"
        }
        "expired_proposal" => "Propose and approve it again",
        "absent" => {
            "Start the replicas that it needs, and let them catch up. A new admin's or member's key signs the file from \
             `quorate admin propose` with `quorate admin approve FILE --key NEW.pem`"
        }
        "disk_full" => MAKE_ROOM,
        "not_an_integer" => "See what it is with `quorate kv get`",
        "unknown_account" => "Check the name, or open it with `quorate ledger open`",
        "account_exists" => "Choose another name",
        "not_owner" => "Give --key the owner's key",
        "overdraft" => {
            "Pay into the account first, or move less. A transfer then needs a new --id, and `accept` can just be repeated"
        }
        "id_reused" => "Choose another --id, or see the first with `quorate ledger show`",
        "unknown_transfer" => "Check the id, or give a ref with --ref, and give --key a key of one of its parties",
        "hold_expired" => "Make a new one with `quorate ledger hold`",
        "not_a_hold" => "See what it is with `quorate ledger show`. An offer takes `quorate ledger accept`",
        "not_settler" => "Ask that party, or wait for the hold to expire",
        "similar_asset" => "Use the existing name, or have the admins register this one: quorate admin register-asset",
        "account_not_empty" => "Move the money out, and settle its holds, first",
        "awaiting_approval" => "Run the same command with --key another of the party's keys",
        "key_in_use" => "Make a new one with `quorate keygen`, and grant it nothing: it gets the party's rights",
        "retired_key" => {
            "Name a key that the party has now. To replace all of its keys: quorate admin replace-key --alone"
        }
        "no_consent" => "Its holder makes one with: quorate party consent PARTY --key NEW.pem",
        "unknown_module" => "See which there are with `quorate module list`",
        "module_disabled" => "The admins enable it again with `quorate admin deploy`",
        "not_uploaded" => "Any admin can send the file with `quorate admin upload FILE.wasm`, and then submit again",
        "invalid_module" => "See why with `quorate module check`",
        "trapped" | "out_of_fuel" | "out_of_memory" | "too_deep" => "To see where, try it with `quorate module run`",
        "unknown_block" => "Give an earlier --height",
        "migrating" => "Try again in a moment",
        "too_many_holds" => "Post or void some first",
        _ => return None,
    })
}
