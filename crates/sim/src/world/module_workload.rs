//! A module under test: the admin uploads and deploys it amid the faults, while users call it.

use std::sync::Arc;

use quorate_app::modules::Callee;
use quorate_types::codec;
use quorate_types::crypto::Digest;
use quorate_types::message::{AppId, Change, ModuleName, ModulePart, OpResult, Outcome, RequestId, SYSTEM, SystemOp};
use rand::Rng;

use super::World;
use super::operator::ADMIN;

pub const DEPLOYED: &str = "module deployed";
pub const ACCEPTED: &str = "module's operation accepted";
pub const REFUSED: &str = "module's operation refused";

#[derive(Debug)]
pub struct SimulatedModule {
    pub name: ModuleName,
    pub file: Vec<u8>,
    pub argument: Vec<u8>,
    /// Users draw from these.
    pub operations: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct ModuleWorkload {
    /// How many parts have been stored, and then one more once it is deployed.
    steps_done: usize,
    pending: Option<RequestId>,
    calls: Vec<RequestId>,
}

impl World {
    fn module(&self) -> Option<Arc<SimulatedModule>> {
        self.plan.module.clone()
    }

    /// Sends the next step, or the last again if that did not run. Returns whether any is left.
    pub(super) fn deploy_module(&mut self) -> bool {
        let Some(module) = self.module() else { return false };
        let parts = module.file.len().div_ceil(quorate_types::limits::MODULE_PART_BYTES);
        if self.module_workload.pending.is_none() && self.module_workload.steps_done <= parts {
            let id = match ModulePart::all_of(&module.file).nth(self.module_workload.steps_done) {
                Some(part) => {
                    let operation = (SYSTEM, codec::encode(&SystemOp::Upload(part)));
                    let request = self.sign_counted(ADMIN, &[operation], self.members.rules().usual_lifetime());
                    self.submit(ADMIN, request.clone());
                    request.id()
                }
                None => {
                    let (digest, argument) = (Digest::sha256(&module.file), module.argument.clone());
                    self.enact(Change::Deploy { name: module.name, digest, argument })
                }
            };
            self.module_workload.pending = Some(id);
        }
        self.module_workload.steps_done <= parts
    }

    pub(super) fn any_module_call(&mut self) -> Option<(AppId, Vec<u8>)> {
        let module = self.module().filter(|_| self.marks.0[DEPLOYED] > 0 && self.rng.random_ratio(2, 3))?;
        let operation = module.operations[self.rng.random_range(0..module.operations.len())].clone();
        Some(Callee::Module(module.name).address(operation))
    }

    pub(super) fn note_module_call(&mut self, id: RequestId) {
        self.module_workload.calls.push(id);
    }

    /// For any request of any user.
    pub(super) fn module_workload_hears(&mut self, id: RequestId, outcome: Option<&Outcome>) {
        let (workload, result) = (&mut self.module_workload, outcome.and_then(|outcome| outcome.results().last()));
        let refusal = if let Some(OpResult::Rejected(why)) = result { Some(why.code()) } else { None };
        let ran = matches!(result, Some(OpResult::Done | OpResult::Value(_) | OpResult::Forgotten(_)));
        if workload.pending.take_if(|pending| *pending == id).is_some() {
            // An earlier try may have run unheard.
            let is_deployed = matches!(result, Some(OpResult::Value(_))) || refusal == Some("no_change");
            let may_pass = refusal.is_none_or(|code| ["compiling", "stale_proposal"].contains(&code));
            workload.steps_done += usize::from(ran || !may_pass);
            self.marks.count_if(is_deployed, DEPLOYED);
        } else if workload.calls.contains(&id) {
            self.marks.count_if(ran, ACCEPTED);
            self.marks.count_if(refusal.is_some(), REFUSED);
        }
    }
}
