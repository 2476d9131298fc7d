//! Calls to modules, and what leads up to their deployment.

use quorate_app::SYSTEM;
use quorate_app::modules::Callee;
use quorate_types::message::{AppId, Module, ModuleName, ModulePart, Rejection, SystemOp};

use super::{Access, Operation, typed};
use crate::{Client, Error};

impl Operation<Vec<u8>> {
    /// For a module. It gives the module's output.
    pub fn call(module: ModuleName, bytes: impl Into<Vec<u8>>) -> Self {
        Self::to(Callee::Module(module), bytes.into(), false)
    }

    /// The same, for one that changes nothing. It needs no block, and is refused if it writes.
    pub fn call_read(module: ModuleName, bytes: impl Into<Vec<u8>>) -> Self {
        Self::to(Callee::Module(module), bytes.into(), true)
    }

    #[doc(hidden)]
    pub fn to(callee: Callee, bytes: Vec<u8>, only_reads: bool) -> Self {
        let (application, bytes) = callee.address(bytes);
        if only_reads { Self::custom_read(application, bytes) } else { Self::custom(application, bytes) }
    }
}

impl Operation<Vec<Module>> {
    /// Lists every module that has been deployed, in order of name.
    pub fn modules() -> Self {
        typed(SYSTEM, Access::Read, SystemOp::Modules)
    }
}

impl Operation<()> {
    #[doc(hidden)]
    pub fn upload(part: ModulePart) -> Self {
        typed(SYSTEM, Access::Write, SystemOp::Upload(part))
    }
}

impl Client {
    /// Finds a module by its name. Its `application` is what [`Operation::raw_events`] takes.
    pub async fn module(&self, name: ModuleName) -> Result<Module, Error> {
        let modules = self.run(Operation::modules()).await.map_err(Error::of_read)?.result;
        modules.into_iter().find(|it| it.name == name).ok_or_else(|| Error::Rejected(Rejection::unknown_module(name)))
    }

    #[doc(hidden)]
    pub async fn application_of(&self, callee: Callee) -> Result<AppId, Error> {
        match callee {
            Callee::Application(id) => Ok(id),
            Callee::Module(name) => self.module(name).await.map(|module| module.application),
        }
    }
}
