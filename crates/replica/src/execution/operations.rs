//! Runs a request's operations in order, each all or nothing, within its key's rights and its block's budgets.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use quorate_app::events::EventStream;
use quorate_app::modules::registry::Deployed;
use quorate_app::{Application, Context, Invocation, NOBODY, State, ledger, modules, name};
use quorate_types::crypto::PublicKey;
use quorate_types::limits::{MAX_OPERATION_FUEL, MAX_PAGE_EVENTS, MAX_REQUEST_RESULT_BYTES, SMALL_RESULT_BYTES};
use quorate_types::message::{AppId, Level, OpResult, Rejection, Request, Rights, SystemOp};
use quorate_types::{Version, codec};

use super::budget::Room;
use super::{BlockContext, Executor};

/// Whom an application runs for.
pub(super) struct Caller<'a> {
    pub party: PublicKey,
    pub rights: &'a Rights,
    pub admin: bool,
}

impl Caller<'_> {
    pub const NOBODY: Self = Self { party: NOBODY, rights: Rights::ALL, admin: false };
}

impl Executor {
    /// A retired key may still be made an admin, but that gives it no party back.
    fn caller(&self, context: &BlockContext<'_>, key: &PublicKey) -> Caller<'_> {
        let parties = &context.parties;
        let rights = if parties.is_retired(key) { Rights::NONE } else { self.access.rights_among(parties, key) };
        Caller { party: parties.id_of(key), rights, admin: self.access.acts_alone(key) }
    }

    /// Returns the results, and what they took of the room.
    pub(super) fn run_request(
        &self,
        context: &mut BlockContext<'_>,
        request: &Request,
        room: Room,
    ) -> (Vec<OpResult>, Room) {
        let (mut results, mut spent) = (Vec::with_capacity(request.operations().count()), Room::default());
        let (key, result_room) = (request.client(), room.results.min(MAX_REQUEST_RESULT_BYTES));
        let (mut caller, mut joint) = (self.caller(context, key), context.parties.with_threshold(key));
        let share = self.access.share_of(key);
        let under_alarm = self.access.has_disk_alarm() && !self.access.is_admin(key);
        for (app, operation) in request.operations().iter() {
            if spent.work >= room.work {
                break;
            }
            context.state.begin_operation();
            let mut ran = match app {
                quorate_app::SYSTEM => self.run_system(context, (key, &caller), operation),
                _ if under_alarm => self.run_without_growth(context, &caller, app, operation),
                _ => self.run_application(context, &caller, app, operation),
            };
            let is_the_partys =
                || app != quorate_app::SYSTEM || matches!(codec::decode(operation), Ok(SystemOp::ChangeKeys(_)));
            if let Some(party) = joint.as_ref().filter(|_| is_the_partys()) {
                ran = context.require_approvals((party, key), (app, operation), ran);
            }
            spent.work += context.state.work();
            context.costs.worked(&share, operation, context.state.work(), ran.as_ref().map_or(0, Vec::len));
            let result = match ran {
                Ok(bytes) if bytes.is_empty() => OpResult::Done,
                Ok(bytes) => OpResult::Value(bytes),
                Err(rejection) => OpResult::Rejected(rejection),
            };
            let cost = if result.size() > SMALL_RESULT_BYTES { result.size() } else { 0 };
            if spent.results + cost > result_room {
                context.state.undo_operation();
                context.follow_parties();
                break;
            }
            if context.follow_parties() {
                (caller, joint) = (self.caller(context, key), context.parties.with_threshold(key));
            }
            spent.results += cost;
            results.push(result);
        }
        // Those after one that did not fit are left too, so that the order within a request holds.
        results.resize(request.operations().count(), OpResult::NoRoom);
        (results, spent)
    }

    fn run_without_growth(
        &self,
        context: &mut BlockContext<'_>,
        caller: &Caller<'_>,
        app: AppId,
        operation: &[u8],
    ) -> Result<Vec<u8>, Rejection> {
        let adds_data = quorate_app::adds_data(app, operation);
        if adds_data != Some(true) {
            let result = self.run_application(context, caller, app, operation);
            if adds_data.is_some() || !context.state.operation_grew() {
                return result;
            }
            context.state.undo_operation();
        }
        Err(Rejection::disk_full())
    }

    pub(super) fn run_application(
        &self,
        context: &mut BlockContext<'_>,
        caller: &Caller<'_>,
        app: AppId,
        operation: &[u8],
    ) -> Result<Vec<u8>, Rejection> {
        if app == modules::ID && self.members().version() >= 2 {
            return self.call_module(context, caller, operation);
        }
        self.invoke(context, caller, app, |application, context| match caller.rights.level(app) {
            Level::None => Err(denied("use", &name(app))),
            Level::Own | Level::Read if !application.only_reads(operation, context) => {
                Err(denied("write to", &name(app)))
            }
            _ => application.execute(operation, context),
        })
    }

    pub(super) fn invoke(
        &self,
        context: &mut BlockContext<'_>,
        caller: &Caller<'_>,
        app: AppId,
        call: impl FnOnce(&dyn Application, &mut Context<'_>) -> Result<Vec<u8>, Rejection>,
    ) -> Result<Vec<u8>, Rejection> {
        let unknown = || Rejection::invalid(format_args!("this cluster has no application {app}"));
        let (application, version) =
            self.applications.get(app, &self.members().charter().versions).ok_or_else(unknown)?;
        // Only a write asks an asset's rule.
        let fuel = if context.is_ordered { MAX_OPERATION_FUEL } else { 0 };
        self.invoke_as(context, caller, (app, version, &|| name(app)), fuel, |it| call(application, it))
    }

    /// Calls into an application or a module. A refusal or a panic undoes the operation.
    pub(super) fn invoke_as(
        &self,
        context: &mut BlockContext<'_>,
        &Caller { party, rights, admin }: &Caller<'_>,
        (app, version, name): (AppId, Version, &dyn Fn() -> String),
        fuel: usize,
        call: impl FnOnce(&mut Context<'_>) -> Result<Vec<u8>, Rejection>,
    ) -> Result<Vec<u8>, Rejection> {
        let (level, refuses_panics) =
            (rights.level(app), self.applications.refuses_panics && self.members().version() >= 2);
        let BlockContext { state, height, time, date, parties, .. } = context;
        let auditor = rights.blocks || (app == ledger::ID && self.access.audits(&party, rights));
        let (height, time, date, party_of) = (*height, *time, *date, &|key: &PublicKey| parties.id_of(key));
        let (programs, work_limit) = (&self.programs, state.work() + fuel);
        let invocation = Invocation {
            app,
            version,
            caller: party,
            admin,
            auditor,
            height,
            time,
            date,
            party_of,
            programs,
            work_limit,
        };
        let mut context = Context::new(invocation, state);
        let run = || call(&mut context);
        let (result, keeps_changes) = match (catch_unwind(AssertUnwindSafe(run)), context.keeps_changes()) {
            (Ok(result), keeps_changes) => (result, keeps_changes),
            (Err(panic), _) if state.stopped_in_store() || !refuses_panics => resume_unwind(panic),
            // The panic's own words may differ between builds.
            (Err(_), _) => {
                (Err(Rejection::new("application_failed", "the application failed on this operation")), false)
            }
        };
        let size = result.as_ref().map_or_else(|why| why.code().len() + why.reason().len(), Vec::len);
        let rejection = match result {
            _ if level < Level::Write && state.operation_wrote() => denied("write to", &name()),
            _ if size > MAX_REQUEST_RESULT_BYTES => {
                Rejection::invalid(format_args!("the result exceeds the limit of {MAX_REQUEST_RESULT_BYTES} bytes"))
            }
            Err(rejection) if !keeps_changes => rejection,
            result => return result,
        };
        state.undo_operation();
        Err(rejection)
    }

    fn run_system(
        &self,
        context: &mut BlockContext<'_>,
        (caller, Caller { party, rights, .. }): (&PublicKey, &Caller<'_>),
        operation: &[u8],
    ) -> Result<Vec<u8>, Rejection> {
        let BlockContext { state, added_keys, .. } = context;
        let mut change =
            |what, how| self.access.change(state, added_keys, what, how).map(|rights| codec::encode(&rights));
        let operation = SystemOp::decode(operation, self.members().version());
        match operation.ok_or_else(|| Rejection::invalid("not a system operation"))? {
            SystemOp::Rejoin { nonce, after } => self.rejoin(context, caller, nonce, after).map(|()| Vec::new()),
            SystemOp::ClockOffset(wanted) => self.report_clock(context, caller, wanted).map(|()| Vec::new()),
            SystemOp::DiskLow(low) => self.report_disk(context, caller, low).map(|()| Vec::new()),
            SystemOp::TakeOver(epoch) => self.take_over(context, caller, epoch).map(|()| Vec::new()),
            SystemOp::Tick if self.members().id_of(caller).is_some() => Ok(Vec::new()),
            SystemOp::Tick => Err(Rejection::denied("only a member can ask for a block")),
            _ if *rights == Rights::NONE && !self.access.is_admin(caller) => {
                Err(Rejection::denied("this key has no permission to use the cluster"))
            }
            SystemOp::Lookup(id) => match self.requests.client(state, id) {
                Some(client) if !self.access.may_see(caller, &client) => Err(Rejection::denied(
                    "that request is another key's, and this key has no permission to read blocks",
                )),
                _ => Ok(codec::encode(&self.fate_across_recovery(context, id))),
            },
            SystemOp::Governance => Ok(codec::encode(&self.governance(context))),
            SystemOp::Checkpoint => Ok(Vec::new()),
            SystemOp::Modules => Ok(codec::encode(&Vec::from_iter(Deployed::all(state).iter().map(Deployed::listed)))),
            SystemOp::Party => Ok(codec::encode(&context.parties.of(caller))),
            SystemOp::ChangeKeys(_) | SystemOp::Events { .. } | SystemOp::Records(_) | SystemOp::FirstRecord(..)
                if *rights == Rights::NONE =>
            {
                Err(Rejection::denied("this key has been replaced"))
            }
            SystemOp::ChangeKeys(change) => self.change_keys(context, caller, &change),
            SystemOp::Events { application, .. } if rights.level(application) == Level::None => {
                Err(denied("use", &name(application)))
            }
            SystemOp::Events { application, from } => {
                Ok(codec::encode(&EventStream::of(party, application).read(state, from, MAX_PAGE_EVENTS as usize)))
            }
            SystemOp::Records(from) => Ok(codec::encode(&context.records(party, from))),
            SystemOp::FirstRecord(id, height) => Ok(codec::encode(&context.first_record(party, id, height))),
            SystemOp::Allowance(key) if context.parties.id_of(&key) == *party || self.access.is_admin(caller) => {
                Ok(codec::encode(&self.allowance(context, &key)))
            }
            SystemOp::Allowance(_) => Err(Rejection::denied("only an admin may see another key's allowance")),
            _ if !self.access.is_admin(caller) => {
                Err(Rejection::denied("only an admin has permission to manage keys and members"))
            }
            SystemOp::Enact(proposal, approvals) => self.enact(context, proposal, &approvals),
            SystemOp::Upload(part) => self.upload(context, caller, part).map(|()| Vec::new()),
            SystemOp::Keys(after) => Ok(codec::encode(&self.access.list(after))),
            SystemOp::Names(keys) => Ok(codec::encode(&context.names(keys))),
            _ if !self.access.acts_alone(caller) => {
                Err(Rejection::new("unapproved", "it needs more admins' approvals: make it a proposal"))
            }
            SystemOp::SetName(key, name) => context.set_names(&[(key, name)].into()).map(|()| Vec::new()),
            SystemOp::SetAllowance(key, mib_per_hour) => self.set_allowance(context, key, mib_per_hour),
            SystemOp::Grant(key, permits) => change((key, permits), Rights::grant),
            SystemOp::Revoke(key, permits) => change((key, permits), Rights::revoke),
        }
    }
}

pub(super) fn denied(verb: &str, application: &str) -> Rejection {
    Rejection::denied(format_args!("this key has no permission to {verb} {application}"))
}
