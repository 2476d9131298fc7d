//! Applications that the admins deploy as WebAssembly. The engine is elsewhere, behind [`Engine`].
//!
//! A call goes to application [`ID`] and starts with the module's name, so that its receipt shows the name. The module
//! then runs under an id of its own, which its state, events, timers and rights are kept by.

pub mod money;
pub mod registry;

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use quorate_types::AppId;
use quorate_types::crypto::Digest;
use quorate_types::limits::MAX_MODULES;
use quorate_types::message::ModuleName;
use registry::Deployed;

use crate::{Context, Rejection};

pub const ID: AppId = 4;
pub const OWN_IDS: Range<AppId> = 32..32 + MAX_MODULES as AppId;
pub const OUT_OF_FUEL: &str = "out_of_fuel";

/// A function that a module may export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    Call,
    OnDeploy,
    OnTimer,
    Approve,
}

impl Export {
    pub const ALL: [Self; 4] = [Self::Call, Self::OnDeploy, Self::OnTimer, Self::Approve];

    pub fn name(self) -> &'static str {
        ["call", "on_deploy", "on_timer", "approve"][self as usize]
    }
}

pub trait Engine: Send + Sync {
    /// The rules decide whether it fails. The words are for people, and go in no result.
    fn validate(&self, file: &[u8]) -> Result<(), String>;

    /// For a valid file. It returns at once, and the first use waits for the compiler if it must.
    fn load(&self, file: Vec<u8>) -> Arc<dyn Program>;
}

/// One module's code.
pub trait Program: Send + Sync {
    /// `None` if the module lacks that export.
    fn run(&self, call: Call<'_>, context: &mut Context<'_>) -> Option<Result<Vec<u8>, Rejection>>;

    fn has(&self, export: Export, context: &mut Context<'_>) -> bool;
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub module: ModuleName,
    pub export: Export,
    pub input: &'a [u8],
}

/// For each file that is deployed or wholly uploaded.
pub type Programs = BTreeMap<Digest, Arc<dyn Program>>;

/// What an operation is for, as people name it.
#[derive(Clone, Copy, Debug)]
pub enum Callee {
    Application(AppId),
    Module(ModuleName),
}

impl Callee {
    /// As it goes in a request.
    pub fn address(self, operation: Vec<u8>) -> (AppId, Vec<u8>) {
        match self {
            Self::Application(id) => (id, operation),
            Self::Module(name) => (ID, [name.as_str().as_bytes(), &[0], &operation].concat()),
        }
    }
}

impl FromStr for Callee {
    type Err = Rejection;

    fn from_str(text: &str) -> Result<Self, Rejection> {
        let neither = |why| Rejection::invalid(format_args!("an application's id is up to {}, and {why}", AppId::MAX));
        text.parse().map(Self::Application).or_else(|_| text.parse().map(Self::Module).map_err(neither))
    }
}

pub fn split_address(operation: &[u8]) -> Option<(ModuleName, &[u8])> {
    let end = operation.iter().position(|&byte| byte == 0)?;
    Some((ModuleName::from_bytes(&operation[..end])?, &operation[end + 1..]))
}

impl Deployed {
    fn program<'a>(&self, context: &mut Context<'a>) -> Result<&'a dyn Program, Rejection> {
        let disabled =
            || Rejection::new("module_disabled", format_args!("the admins have disabled module {}", self.name));
        let program = context.programs().get(&self.file.as_ref().ok_or_else(disabled)?.digest);
        program.map(|program| &**program).ok_or_else(|| context.fail("a module's code is not loaded"))
    }

    /// In a context of its own id.
    pub fn run(&self, context: &mut Context<'_>, export: Export, input: &[u8]) -> Result<Vec<u8>, Rejection> {
        match self.program(context)?.run(Call { module: self.name, export, input }, context) {
            Some(result) => result,
            None if export == Export::Approve => Err(self.not_a_rule()),
            None => Ok(Vec::new()),
        }
    }

    pub(crate) fn require_rule(&self, context: &mut Context<'_>) -> Result<(), Rejection> {
        self.program(context)?.has(Export::Approve, context).then_some(()).ok_or_else(|| self.not_a_rule())
    }

    fn not_a_rule(&self) -> Rejection {
        Rejection::invalid(format_args!("module {} does not export `approve`, so it is no rule", self.name))
    }
}
