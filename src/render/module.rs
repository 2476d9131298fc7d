//! Modules, and what they tell their parties.

use quorate_types::message::{self, RawEvent};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Bytes, time};

#[derive(Serialize, ToSchema)]
pub struct Module {
    name: String,
    /// The SHA-256 of its file. It is null while the module is disabled.
    #[schema(required)]
    digest: Option<String>,
    /// The block in which it was last deployed or disabled.
    since: u64,
    /// The party that owns its accounts.
    party: String,
    /// The id that stands for it in a key's rights.
    application: u16,
}

impl From<message::Module> for Module {
    fn from(message::Module { name, application, digest, since, .. }: message::Module) -> Self {
        Self {
            name: name.to_string(),
            digest: digest.map(hex::encode),
            since,
            party: name.party().to_string(),
            application,
        }
    }
}

pub fn in_words(message::Module { name, digest, since, .. }: &message::Module) -> String {
    let state = digest.map_or("is disabled".into(), |digest| format!("has the digest {}", hex::encode(digest)));
    format!("module {name} {state}, since block {since}")
}

#[derive(Serialize, ToSchema)]
pub struct ModuleEvent {
    number: u64,
    height: u64,
    time: String,
    data: Bytes,
}

impl From<RawEvent> for ModuleEvent {
    fn from(event: RawEvent) -> Self {
        Self { number: event.number, height: event.height, time: time(event.time), data: event.data.into() }
    }
}
