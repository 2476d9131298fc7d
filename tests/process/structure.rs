//! Imports point one way, and the pure folders reach no socket, file, clock, thread or lock.

use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use walkdir::WalkDir;

const BASE: &str = "types crypto message";
const PURE: &str = "types crypto message proof consensus app execution replica";

/// Each part of `src/`, and the others that it may name.
const LAYERS: &[(&str, &[&str])] = &[
    ("types", &[]),
    ("crypto", &["types"]),
    ("message", &["types crypto"]),
    ("proof", &[BASE]),
    ("app", &[BASE]),
    ("consensus", &[BASE, "proof"]),
    ("execution", &[BASE, "app consensus"]),
    ("replica", &[PURE]),
    ("adversary", &[PURE]),
    ("sim", &[PURE, "adversary client"]),
    ("system", &["types"]),
    ("durable", &[]),
    ("net", &[BASE]),
    ("store", &[PURE, "system durable"]),
    ("config", &[PURE, "system durable store"]),
    ("client", &[BASE, "proof app consensus system net config"]),
    ("daemon", &[PURE, "system net store config"]),
    ("audit", &[PURE, "system store config client"]),
    ("backup", &[PURE, "config client audit"]),
    ("view", &[BASE, "proof app consensus system client"]),
    ("gateway", &[BASE, "proof app net config client view"]),
    ("bench", &[BASE, "app system config client"]),
    ("testnet", &[PURE, "adversary sim system net store config client view bench"]),
];

/// Paths, by how they start, and the one folder that may name each.
const OWNERS: &[(&str, &str)] = &[("rocksdb", "store"), ("quinn", "net"), ("quinn_proto", "net"), ("rustls", "net")];

const IMPURE: &str = "std::fs std::net std::os std::env std::process std::thread std::time std::io::stdin \
    std::io::stdout std::io::stderr std::sync::Mutex std::sync::RwLock std::sync::mpsc std::sync::atomic \
    std::collections::HashMap std::collections::HashSet tokio rayon rustix socket2 getrandom tempfile tracing \
    rand::rng rand::random println eprintln crate::system crate::net";

/// Values with no effect, tables that are only looked up, and whole seeds on many threads.
const HARMLESS: &[(&str, &str)] = &[
    ("", "std::time::Duration"),
    ("crypto/verifier.rs", "std::collections"),
    ("sim/network.rs", "std::collections::HashSet"),
    ("sim/campaign.rs", "rayon"),
];

/// Every path in some code, with `a::{b, c}` as `a::b` and `a::c`. Comments and strings hold none.
fn paths(code: TokenStream, prefix: &str, found: &mut Vec<String>) {
    let mut path = String::new();
    for token in code {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' && !path.is_empty() => path.push(':'),
            TokenTree::Ident(name) if path.ends_with("::") => path += &name.to_string(),
            TokenTree::Group(list) if path.ends_with("::") && list.delimiter() == Delimiter::Brace => {
                paths(list.stream(), &std::mem::take(&mut path), found);
            }
            other => {
                found.push(std::mem::take(&mut path).trim_end_matches(':').into());
                match other {
                    TokenTree::Ident(name) => path = format!("{prefix}{name}"),
                    TokenTree::Group(group) => paths(group.stream(), "", found),
                    _ => {}
                }
            }
        }
    }
    found.push(path);
}

fn is_under(path: &str, start: &str) -> bool {
    path.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// The paths that this file of `src/` must not name.
fn offences(file: &str, code: &str) -> Vec<String> {
    let folder = file.split(['/', '.']).next().unwrap();
    let pure = PURE.split(' ').chain(["adversary", "sim"]).any(|pure| pure == folder) || file == "client/session.rs";
    let may_use = |other: &str| {
        let (_, allowed) = LAYERS.iter().find(|(name, _)| *name == folder).expect("a new folder needs a layer");
        other == folder || allowed.iter().flat_map(|list| list.split(' ')).any(|name| name == other)
    };
    let other_core = [("consensus/pbft", "paxos"), ("consensus/paxos", "pbft")];
    let offends = |path: &String| {
        let harmless = HARMLESS.iter().any(|(only_in, start)| file.ends_with(only_in) && is_under(path, start));
        let used = path.strip_prefix("crate::").and_then(|rest| rest.split("::").next());
        (pure && !harmless && IMPURE.split_whitespace().any(|start| is_under(path, start)))
            || OWNERS.iter().any(|(start, owner)| is_under(path, start) && *owner != folder)
            || other_core.iter().any(|(core, other)| file.starts_with(core) && path.split("::").any(|it| it == *other))
            || (!["cli", "lib", "main"].contains(&folder) && used.is_some_and(|other| !may_use(other)))
    };
    let mut found = Vec::new();
    paths(code.parse().unwrap(), "", &mut found);
    found.into_iter().filter(offends).collect()
}

#[test]
fn imports_point_one_way_and_the_pure_folders_are_pure() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path());
    let files = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")));
    let judge = |path: &Path| {
        let file = path.strip_prefix(&source).unwrap().to_str().unwrap().to_owned();
        offences(&file, &std::fs::read_to_string(path).unwrap()).into_iter().map(move |path| format!("{file}: {path}"))
    };
    assert!(files.len() > 100);
    assert_eq!(Vec::from_iter(files.iter().flat_map(|path| judge(path))), [""; 0]);
}

#[test]
fn the_check_sees_each_kind_of_offence_however_it_is_written() {
    for (file, code, offence) in [
        ("replica/pool.rs", "use std::{fmt, time::{Duration, Instant}};", "std::time::Instant"),
        ("app/kv.rs", "fn f() { g(|| std::fs::read(\"x\")) }", "std::fs::read"),
        ("consensus/mod.rs", "struct S { socket: tokio::net::UdpSocket }", "tokio::net::UdpSocket"),
        ("execution/mod.rs", "use std::collections::HashMap; // and not std::fs", "std::collections::HashMap"),
        ("client/session.rs", "use crate::system::unix_time;", "crate::system::unix_time"),
        ("crypto/keys.rs", "use crate::{message::Batch, types};", "crate::message::Batch"),
        ("consensus/pbft/log.rs", "use super::super::paxos;", "super::super::paxos"),
        ("daemon/mod.rs", "use rocksdb::DB;", "rocksdb::DB"),
    ] {
        assert_eq!(offences(file, code), [offence]);
    }
}
