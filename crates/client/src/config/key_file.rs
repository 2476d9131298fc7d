//! Keys as OpenSSL, OpenSSH and PKCS#11 tools write them, and the passphrase or PIN that unlocks one.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use pkcs8::der::pem::LineEnding;
use pkcs8::pkcs5::EncryptionScheme;
use pkcs8::pkcs5::pbes2::Kdf;
use pkcs8::{EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef, SecretDocument, SubjectPublicKeyInfoRef};
use quorate_types::crypto::{PublicKey, SecretKey};

use super::{ConfigError, as_text, read_bytes, read_text, token, variable};

pub const PASSPHRASE_FILE: &str = "QUORATE_PASSPHRASE_FILE";
const ENCRYPTED: &str = "ENCRYPTED PRIVATE KEY";
const OPENSSH: &str = "OPENSSH PRIVATE KEY";
const NOT_ED25519: &str = "it is not an ed25519 key";
const WRONG_PASSPHRASE: &str = "the passphrase is wrong, or the file is damaged";
const UNAFFORDABLE: &str =
    "its encryption is obsolete, or costs more than the limit. Encrypt it again: openssl pkey -aes256";
const MAX_PBKDF2_ROUNDS: u32 = 10_000_000;
/// N·r·p, which takes up to 256 MiB.
const MAX_SCRYPT_COST: u64 = 1 << 21;
const MAX_BCRYPT_ROUNDS: u32 = 1000;
/// RFC 8410.
const ED25519: pkcs8::ObjectIdentifier = pkcs8::ObjectIdentifier::new_unwrap("1.3.101.112");

/// Reads an ed25519 private key: PKCS#8 in PEM or DER, OpenSSH's form, or a `pkcs11:` URI, as the file's text or in
/// place of its path.
///
/// A passphrase or PIN is the first line of the file that `QUORATE_PASSPHRASE_FILE` names, or of the systemd credential
/// `passphrase`. With neither, a terminal is asked.
pub fn load_key(path: impl AsRef<Path>) -> Result<SecretKey, ConfigError> {
    let path = path.as_ref();
    if let Some(uri) = as_uri(path) {
        return token::open(uri, &without_pin(path));
    }
    let (bytes, wrong) = (read_bytes(path)?, |cause: &dyn ToString| ConfigError::at(path, cause.to_string()));
    let from_der = |der: &[u8]| match EncryptedPrivateKeyInfoRef::try_from(der) {
        Ok(encrypted) if !is_affordable(&encrypted.encryption_algorithm) => Err(wrong(&UNAFFORDABLE)),
        Ok(encrypted) => {
            let plain =
                encrypted.decrypt(passphrase(path)?).ok().filter(|it| it.decode_msg::<PrivateKeyInfoRef>().is_ok());
            SecretKey::from_der(plain.ok_or_else(|| wrong(&WRONG_PASSPHRASE))?.as_bytes())
                .map_err(|_| wrong(&NOT_ED25519))
        }
        Err(_) => SecretKey::from_der(der).map_err(|_| wrong(&"it is damaged, or is not an ed25519 private key")),
    };
    if pkcs8::Document::try_from(&bytes[..]).is_ok() {
        return from_der(&bytes);
    }
    let text = as_text(path, bytes)?;
    if text.trim().starts_with(token::SCHEME) {
        token::open(text.trim(), path)
    } else if let Some(block) = pem_block(&text, ENCRYPTED) {
        from_der(
            SecretDocument::from_pem(&block).map_err(|error| wrong(&format!("it is damaged: {error}")))?.1.as_bytes(),
        )
    } else if let Some(block) = pem_block(&text, OPENSSH) {
        let mut key = ssh_key::PrivateKey::from_openssh(block)
            .map_err(|error| wrong(&format!("it is damaged, or {NOT_ED25519}: {error}")))?;
        if matches!(key.kdf(), ssh_key::Kdf::Bcrypt { rounds, .. } if *rounds > MAX_BCRYPT_ROUNDS) {
            return Err(wrong(&format!(
                "its passphrase takes over {MAX_BCRYPT_ROUNDS} rounds. Set it again: ssh-keygen -p"
            )));
        }
        if key.is_encrypted() {
            key = key.decrypt(passphrase(path)?).map_err(|_| wrong(&WRONG_PASSPHRASE))?;
        }
        key.key_data()
            .ed25519()
            .map(|pair| SecretKey::from_seed(pair.private.to_bytes()))
            .ok_or_else(|| wrong(&NOT_ED25519))
    } else if public_key_in(&text).is_some() {
        Err(wrong(&"it is a public key, and this takes the private one"))
    } else {
        SecretKey::from_pem(&text).map_err(|error| wrong(&error))
    }
}

pub fn as_uri(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.starts_with(token::SCHEME))
}

/// As it may be shown.
pub(super) fn without_pin(path: &Path) -> PathBuf {
    let shown = |uri: &str| Vec::from_iter(uri.split([';', '?', '&']).filter(|part| !part.contains("pin"))).join(";");
    as_uri(path).map_or(path.into(), |uri| shown(uri).into())
}

/// A file's own parameters could otherwise take any amount of time or memory.
fn is_affordable(scheme: &EncryptionScheme) -> bool {
    match scheme.pbes2().map(|parameters| &parameters.kdf) {
        Some(Kdf::Pbkdf2(its)) => its.iteration_count <= MAX_PBKDF2_ROUNDS,
        Some(Kdf::Scrypt(its)) => {
            let cost = its.cost_parameter.saturating_mul(u64::from(its.block_size) * u64::from(its.parallelization));
            its.cost_parameter.is_power_of_two() && (2..=MAX_SCRYPT_COST).contains(&cost)
        }
        _ => false,
    }
}

/// Without what a mail program or an editor has put around its lines.
fn pem_block(text: &str, label: &str) -> Option<String> {
    let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
    let body = text.split_once(&begin)?.1.split(&end).next()?;
    Some(format!("{begin}\n{}\n{end}\n", Vec::from_iter(body.split_whitespace()).join("\n")))
}

/// What `openssl pkey -pubout` or `ssh-keygen` writes. `None` if the text is neither.
pub fn public_key_in(text: &str) -> Option<Result<PublicKey, String>> {
    let bytes = if text.trim_start().starts_with("ssh-") {
        let key = ssh_key::PublicKey::from_openssh(text.trim()).ok();
        key.and_then(|key| Some(key.key_data().ed25519()?.0))
    } else {
        let block = pem_block(text, "PUBLIC KEY").filter(|_| !text.contains("PRIVATE KEY"))?;
        let document = pkcs8::Document::from_pem(&block);
        document.ok().and_then(|(_, document)| {
            let info =
                document.decode_msg::<SubjectPublicKeyInfoRef>().ok().filter(|info| info.algorithm.oid == ED25519)?;
            info.subject_public_key.as_bytes()?.try_into().ok()
        })
    };
    let key = bytes.map(PublicKey).ok_or_else(|| format!("it is damaged, or {NOT_ED25519}"));
    Some(key.and_then(|key| key.to_string().parse::<PublicKey>().map_err(|error| error.to_string())))
}

/// Encrypted PKCS#8, with scrypt and AES-256, which OpenSSL reads.
pub fn encrypted_pem(key: &SecretKey, passphrase: &str) -> String {
    let encrypt = || -> pkcs8::Result<String> {
        let (_, plain) = SecretDocument::from_pem(&key.to_pem())?;
        Ok(plain.decode_msg::<PrivateKeyInfoRef>()?.encrypt(passphrase)?.to_pem(ENCRYPTED, LineEnding::LF)?.to_string())
    };
    encrypt().expect("a key in memory always encodes")
}

/// For the key of this name.
pub fn passphrase(key: &Path) -> Result<String, ConfigError> {
    let credential = variable("CREDENTIALS_DIRECTORY").map(|folder| folder.join("passphrase"));
    match variable(PASSPHRASE_FILE).or(credential.filter(|file| file.exists())) {
        Some(file) => first_line(&file),
        None if std::io::stderr().is_terminal() => {
            rpassword::prompt_password(format!("Passphrase or PIN for {}: ", key.display()))
                .map_err(|error| ConfigError::at(key, format!("cannot ask for its passphrase: {error}")))
        }
        None => Err(ConfigError::at(
            key,
            "it needs a passphrase or PIN: set QUORATE_PASSPHRASE_FILE, or give the service a credential named passphrase",
        )),
    }
}

pub(super) fn first_line(file: &Path) -> Result<String, ConfigError> {
    let line = read_text(file)?.lines().next().filter(|line| !line.is_empty()).map(String::from);
    line.ok_or_else(|| ConfigError::at(file, "its first line is empty, and should be a passphrase or PIN"))
}
