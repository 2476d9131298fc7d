//! Deploys, disables and calls modules, and keeps a program for each file that the next block may run.

use quorate_app::State;
use quorate_app::modules::registry::{Deployed, StoredFile};
use quorate_app::modules::{Engine, Export, OWN_IDS, Programs, split_address};
use quorate_app::timers::Queue;
use quorate_types::crypto::Digest;
use quorate_types::limits::{
    MAX_DEPLOYED_BYTES, MAX_MODULES, MAX_OPERATION_FUEL, MAX_READ_FUEL, MAX_TIMER_FUEL, REQUEST_KEPT_BYTES, TIMER_PAUSE,
};
use quorate_types::message::{Level, ModuleName, Permit, Rejection, Request};
use quorate_types::{Timestamp, codec};

use super::operations::{Caller, denied};
use super::overlay::Overlay;
use super::uploads::Upload;
use super::{BlockContext, Executor};

impl Executor {
    pub(super) fn engine(&self, state: &mut Overlay<'_>) -> Option<&dyn Engine> {
        if self.applications.engine.is_none() {
            state.fail("the cluster has modules, and this program has no engine for them".into());
        }
        self.applications.engine.as_deref()
    }

    /// They follow the state, so that no operation's work depends on a cache.
    pub(super) fn programs_for(&self, state: &mut Overlay<'_>) -> Programs {
        let uploaded = Upload::all(state).into_iter().filter(|it| it.ready.is_some()).map(|it| it.file);
        let files = Vec::from_iter(Deployed::all(state).into_iter().filter_map(|it| it.file).chain(uploaded));
        let mut load = |file: &StoredFile| {
            let bytes = file.read(state);
            if Digest::sha256(&bytes) != file.digest {
                state.report_damage();
                return None;
            }
            self.engine(state).map(|engine| engine.load(bytes))
        };
        let mut program = |file: &StoredFile| self.programs.get(&file.digest).cloned().or_else(|| load(file));
        files.iter().filter_map(|file| Some((file.digest, program(file)?))).collect()
    }

    /// If the module refuses, all of this is undone.
    pub(super) fn deploy(
        &self,
        context: &mut BlockContext<'_>,
        name: ModuleName,
        digest: Digest,
        argument: &[u8],
    ) -> Result<Vec<u8>, Rejection> {
        let state = &mut context.state;
        let (same, others): (Vec<_>, Vec<_>) = Deployed::all(state).into_iter().partition(|it| it.name == name);
        let old_file = same.first().and_then(|old| old.file.as_ref());
        // Or a repeat would migrate the state twice.
        if old_file.is_some_and(|old| old.digest == digest) {
            return Err(Rejection::new("no_change", format_args!("module {name} has that digest already")));
        }
        let uploads = Upload::all(state).into_iter().filter(|it| it.file.digest == digest && it.ready.is_some());
        let upload = uploads
            .min_by_key(|it| it.ready)
            .ok_or_else(|| Rejection::new("not_uploaded", format_args!("no admin's upload has the digest {digest}")))?;
        if upload.ready > Some(context.time) {
            return Err(Rejection::new("compiling", "the replicas may still be compiling it"));
        }
        let id = same.first().map(|old| old.id).or(OWN_IDS.clone().nth(others.len()));
        let id = id.ok_or_else(|| Rejection::invalid(format_args!("a cluster has at most {MAX_MODULES} modules")))?;
        let files = others.iter().flat_map(|other| &other.file).chain([&upload.file]);
        if files.map(|file| file.size as usize).sum::<usize>() > MAX_DEPLOYED_BYTES {
            let why = format_args!("the modules that are enabled are at most {MAX_DEPLOYED_BYTES} bytes in all");
            return Err(Rejection::invalid(why));
        }
        old_file.into_iter().for_each(|old| old.delete(state));
        let module = Deployed { name, id, file: Some(upload.take(state)), since: context.height };
        module.store(state);
        context.pause_timers(id, None);
        context.changed_modules = true;
        let admins = Caller { admin: true, ..Caller::NOBODY };
        self.run_module(context, &admins, &module, Export::OnDeploy, argument)?;
        Ok(codec::encode(&module.listed()))
    }

    pub(super) fn call_module(
        &self,
        context: &mut BlockContext<'_>,
        caller: &Caller<'_>,
        operation: &[u8],
    ) -> Result<Vec<u8>, Rejection> {
        let (name, input) = split_address(operation).ok_or_else(|| Rejection::invalid("it names no module"))?;
        let module = Deployed::named(&mut context.state, name)?;
        if caller.rights.level(module.id) == Level::None {
            return Err(denied("use", &format!("module {name}")));
        }
        self.run_module(context, caller, &module, Export::Call, input)
    }

    fn run_module(
        &self,
        context: &mut BlockContext<'_>,
        caller: &Caller<'_>,
        module: &Deployed,
        export: Export,
        input: &[u8],
    ) -> Result<Vec<u8>, Rejection> {
        let name = || format!("module {}", module.name);
        let fuel = match export {
            _ if !context.is_ordered => MAX_READ_FUEL,
            Export::OnTimer => MAX_TIMER_FUEL,
            _ => MAX_OPERATION_FUEL,
        };
        self.invoke_as(context, caller, (module.id, self.members().version(), &name), fuel, |it| {
            module.run(it, export, input)
        })
    }

    /// What they keep is charged to the allowance of the module's own party. Returns the fuel that they have spent.
    pub(super) fn fire_in_module(&self, context: &mut BlockContext<'_>, queue: Queue, fuel: usize) -> usize {
        let modules = Deployed::all(&mut context.state);
        let Some(module) = modules.iter().find(|it| Some(it.id) == queue.0) else { return 0 };
        let (limit, written) = (self.access.limit(&module.name.party()), context.state.written_bytes());
        if limit.is_some_and(|limit| limit.quota().left(context.usage_of(limit), context.time) == 0) {
            context.pause_timers(module.id, Some(context.time.saturating_add(TIMER_PAUSE)));
            return 0;
        }
        let spent = context.fire_queue(queue, fuel, |context, timer| {
            let _ = self.run_module(context, &Caller::NOBODY, module, Export::OnTimer, &timer.key);
        });
        let kept = REQUEST_KEPT_BYTES + context.state.written_bytes() - written;
        limit.into_iter().for_each(|limit| context.charge(limit, kept as u64));
        spent
    }
}

impl BlockContext<'_> {
    pub(super) fn disable(&mut self, name: ModuleName) -> Result<Vec<u8>, Rejection> {
        let mut module = Deployed::named(&mut self.state, name)?;
        let already = || Rejection::new("no_change", format_args!("module {name} is disabled already"));
        module.file.take().ok_or_else(already)?.delete(&mut self.state);
        module.since = self.height;
        module.store(&mut self.state);
        self.pause_timers(module.id, Some(Timestamp::MAX));
        self.changed_modules = true;
        Ok(codec::encode(&module.listed()))
    }
}

/// Rights are kept by a module's id.
pub(super) fn by_id(state: &mut Overlay<'_>, permit: Permit) -> Result<Permit, Rejection> {
    Ok(match permit {
        Permit::ReadModule(name) => Permit::Read(Some(Deployed::named(state, name)?.id)),
        Permit::WriteModule(name) => Permit::Write(Some(Deployed::named(state, name)?.id)),
        other => other,
    })
}

pub fn calls_a_module(request: &Request) -> bool {
    request.operations().of(quorate_app::modules::ID).next().is_some()
}
