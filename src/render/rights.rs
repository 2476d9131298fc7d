//! What a key may do.

use std::collections::BTreeMap;

use quorate_types::crypto::PublicKey;
use quorate_types::limits::MIB;
use quorate_types::message::{Allowance, AppId, Level, Module, Permit, Rights};
use serde_json::{Value, json};

fn level_name(level: Level) -> &'static str {
    match level {
        Level::None => "none",
        Level::Read => "read",
        Level::Write | Level::Pay => "write",
        Level::Audit => "audit",
        Level::Own => "own",
    }
}

fn module_with(id: AppId, modules: &[Module]) -> Option<String> {
    modules.iter().find(|module| module.application == id).map(|module| module.name.to_string())
}

pub fn as_json(key: &PublicKey, rights: &Rights, modules: &[Module]) -> Value {
    let entry = |(&app, &level)| (module_with(app, modules).unwrap_or(app.to_string()), level_name(level));
    let exceptions: BTreeMap<_, _> = rights.exceptions.iter().map(entry).collect();
    json!({"key": key.to_string(), "blocks": rights.blocks, "default": level_name(rights.usual), "applications": exceptions})
}

/// It follows "may".
pub fn in_words(Rights { blocks, usual, exceptions }: &Rights, modules: &[Module]) -> String {
    let name = |app| module_with(app, modules).map_or(quorate_app::name(app), |name| format!("module {name}"));
    let verb = |level| match level {
        Level::None => "not use",
        Level::Read => "read",
        Level::Write | Level::Pay => "read and write",
        Level::Audit => "write to and read the whole",
        Level::Own => "read its own accounts in",
    };
    let one = |(&app, &level)| match (app, level) {
        (quorate_app::ledger::ID, Level::Write | Level::Pay) => "write to ledger".into(),
        _ => format!("{} {}", verb(level), name(app)),
    };
    let mut parts: Vec<_> = exceptions.iter().map(one).collect();
    if *usual != Level::None {
        // Writing does not show it the whole ledger.
        let hides_accounts = *usual == Level::Write && !blocks && !exceptions.contains_key(&quorate_app::ledger::ID);
        let verb = if hides_accounts { "write to" } else { verb(*usual) };
        parts.push(format!("{verb} every {}application", if parts.is_empty() { "" } else { "other " }));
    }
    parts.extend(blocks.then(|| "read blocks, which show everything".into()));
    if parts.is_empty() { "do nothing".into() } else { parts.join("; ") }
}

pub fn permits_in_words(permits: &[Permit]) -> String {
    let name = |app: Option<AppId>| app.map_or("every application".into(), quorate_app::name);
    let one = |permit: &Permit| match *permit {
        Permit::Read(app) => format!("read {}", name(app)),
        Permit::Write(app) => format!("write to {}", name(app)),
        Permit::Blocks => "read blocks".into(),
        Permit::ReadModule(name) => format!("read module {name}"),
        Permit::WriteModule(name) => format!("write to module {name}"),
        other => format!("{other:?}"),
    };
    permits.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// These two follow "has".
pub fn limit_in_words(mib_per_hour: Option<u32>) -> String {
    mib_per_hour.map_or("no limit on what it stores".into(), |mib| format!("an allowance of {mib} MiB an hour"))
}

pub fn allowance_in_words(Allowance { mib_per_hour, used_bytes, .. }: Allowance) -> String {
    let used = mib_per_hour.map(|_| format!(", and has used {:.1} MiB of it", used_bytes as f64 / MIB as f64));
    limit_in_words(mib_per_hour) + &used.unwrap_or_default()
}
