//! Runs a request's operations in order, each all or nothing, within its key's rights and its block's budgets.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use quorate_app::Context;
use quorate_types::codec;
use quorate_types::crypto::PublicKey;
use quorate_types::limits::{MAX_REQUEST_RESULT_BYTES, SMALL_RESULT_BYTES};
use quorate_types::message::{AppId, Level, OpResult, Rejection, Request, Rights, SystemOp};

use super::budget::Room;
use super::{BlockContext, Executor};

impl Executor {
    /// Returns the results, and what they took of the room.
    pub(super) fn run_request(
        &self,
        context: &mut BlockContext<'_>,
        request: &Request,
        room: Room,
    ) -> (Vec<OpResult>, Room) {
        let (mut results, mut spent) = (Vec::with_capacity(request.operations().count()), Room::default());
        let (key, result_room) = (request.client(), room.results.min(MAX_REQUEST_RESULT_BYTES));
        let caller = (key, self.access.rights(key), self.access.acts_alone(key));
        let under_alarm = self.access.has_disk_alarm() && !self.access.is_admin(key);
        for (app, operation) in request.operations().iter() {
            if spent.work >= room.work {
                break;
            }
            context.state.begin_operation();
            let ran = match app {
                quorate_app::SYSTEM => self.run_system(context, key, operation),
                _ if under_alarm => self.run_without_growth(context, caller, app, operation),
                _ => self.run_application(context, caller, app, operation),
            };
            spent.work += context.state.operation_work();
            context.costs.worked(key, operation, context.state.operation_work(), ran.as_ref().map_or(0, Vec::len));
            let result = match ran {
                Ok(bytes) if bytes.is_empty() => OpResult::Done,
                Ok(bytes) => OpResult::Value(bytes),
                Err(rejection) => OpResult::Rejected(rejection),
            };
            let cost = if result.size() > SMALL_RESULT_BYTES { result.size() } else { 0 };
            if spent.results + cost > result_room {
                context.state.undo_operation();
                break;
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
        caller: (&PublicKey, &Rights, bool),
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
        (caller, rights, admin): (&PublicKey, &Rights, bool),
        app: AppId,
        operation: &[u8],
    ) -> Result<Vec<u8>, Rejection> {
        let unknown = || Rejection::invalid(format_args!("this cluster has no application {app}"));
        let (application, version) =
            self.applications.get(app, &self.members().charter().versions).ok_or_else(unknown)?;
        let (level, refuses_panics) =
            (rights.level(app), self.applications.refuses_panics && self.members().version() >= 2);
        let denied =
            |verb| Rejection::denied(format_args!("this key has no permission to {verb} {}", quorate_app::name(app)));
        let BlockContext { state, height, time, date, .. } = context;
        let mut context = Context {
            app,
            version,
            caller,
            admin,
            audits: rights.blocks || self.access.audits(caller, rights),
            height: *height,
            time: *time,
            date: *date,
            state,
            keeps_changes: false,
        };
        let run = || match level {
            Level::None => Err(denied("use")),
            Level::Own | Level::Read if !application.only_reads(operation, &context) => Err(denied("write to")),
            _ => application.execute(operation, &mut context),
        };
        let (result, keeps_changes) = match (catch_unwind(AssertUnwindSafe(run)), context.keeps_changes) {
            (Ok(result), keeps_changes) => (result, keeps_changes),
            (Err(panic), _) if state.stopped_in_store() || !refuses_panics => resume_unwind(panic),
            // The panic's own words may differ between builds.
            (Err(_), _) => {
                (Err(Rejection::new("application_failed", "the application failed on this operation")), false)
            }
        };
        let size = result.as_ref().map_or_else(|why| why.code().len() + why.reason().len(), Vec::len);
        let rejection = match result {
            _ if level < Level::Write && state.operation_wrote() => denied("write to"),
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
        caller: &PublicKey,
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
            _ if !self.access.knows(caller) => Err(Rejection::denied("this key has no permission to use the cluster")),
            SystemOp::Lookup(id) => match self.requests.client(state, id) {
                Some(client) if !self.access.may_see(caller, &client) => Err(Rejection::denied(
                    "that request is another key's, and this key has no permission to read blocks",
                )),
                _ => Ok(codec::encode(&self.fate_across_recovery(context, id))),
            },
            SystemOp::Governance => Ok(codec::encode(&self.governance(context))),
            SystemOp::Checkpoint => Ok(Vec::new()),
            SystemOp::Allowance(key) if key == *caller || self.access.is_admin(caller) => {
                Ok(codec::encode(&self.allowance(context, &key)))
            }
            SystemOp::Allowance(_) => Err(Rejection::denied("only an admin may see another key's allowance")),
            _ if !self.access.is_admin(caller) => {
                Err(Rejection::denied("only an admin has permission to manage keys and members"))
            }
            SystemOp::Enact(proposal, approvals) => self.enact(context, proposal, &approvals),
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
