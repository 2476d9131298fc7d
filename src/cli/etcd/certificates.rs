//! The folder of certificates that a front end makes. It lasts, so that clients need no new ones at each start.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use quorate_etcd::certificates::{for_client, for_server, new_authority};

use crate::cli::Failure;
use crate::cli::files::{cannot_write, quoted, read_text, write_new};
use crate::cli::output_file::PRIVATE;
use crate::http::{Tls, TlsTexts};

/// The first three are what a client needs.
const FILES: [&str; 4] = ["ca.crt", "client.crt", "client.key", "ca.key"];

pub fn beside(key_file: &Path) -> Result<PathBuf, Failure> {
    let no_file =
        || Failure::usage("the key is not a file, so no certificates can be kept beside it", "Give --tls-dir");
    key_file.is_file().then(|| key_file.with_added_extension("etcd")).ok_or_else(no_file)
}

/// All at once, so that front ends which start together end up with the same ones.
fn make(folder: &Path) -> Result<(), Failure> {
    let mut builder = tempfile::Builder::new();
    let draft = builder.permissions(PermissionsExt::from_mode(0o700)).tempdir_in(folder.parent().unwrap_or(folder));
    let draft = draft.map_err(cannot_write(folder))?;
    let authority = new_authority().map_err(Failure::of_host)?;
    let client = for_client(&authority.key).map_err(Failure::of_host)?;
    for (name, text) in FILES.iter().zip([authority.certificate, client.certificate, client.key, authority.key]) {
        write_new(&draft.path().join(name), &text, PRIVATE)?;
    }
    match std::fs::rename(draft.path(), folder) {
        Err(error) if !folder.join(FILES[0]).exists() => {
            Err(Failure::at(folder, format!("cannot keep certificates there: {error}"), "Give --tls-dir a new folder"))
        }
        _ => Ok(()),
    }
}

/// With the files that a client needs. The server's own certificate is new each time, and is never written.
pub fn in_folder(folder: &Path, hosts: Vec<String>) -> Result<(Tls, [PathBuf; 3]), Failure> {
    let folder = &std::path::absolute(folder).map_err(cannot_write(folder))?;
    let [authority, certificate, key, authority_key] = FILES.map(|name| folder.join(name));
    if !authority.exists() {
        make(folder)?;
    }
    let afresh = format!("Have new ones made, and give those to its clients: rm -r {}", quoted(folder));
    let is_private = |path: &Path, open| {
        path.metadata().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw() && it.mode() & open == 0)
    };
    if !is_private(folder, 0o022) || !is_private(&authority_key, 0o077) {
        return Err(Failure::at(folder, "its ca.key is missing, or another user may have read or replaced it", afresh));
    }
    let server = for_server(&read_text(&authority_key)?, hosts);
    let server = server.map_err(|error| Failure::at(&authority_key, error, format!("Check --tls-name. {afresh}")))?;
    let texts =
        TlsTexts { certificates: server.certificate, key: server.key, client_authority: Some(read_text(&authority)?) };
    Ok((Tls::fixed(texts).map_err(|cause| Failure::at(&authority, cause, afresh))?, [authority, certificate, key]))
}
