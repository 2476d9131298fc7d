//! An ed25519 key in a PKCS#11 token, named by a URI (RFC 7512).

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::mechanism::eddsa::{EddsaParams, EddsaSignatureScheme};
use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::types::AuthPin;
use quorate_types::crypto::{PublicKey, SecretKey, Token};

use super::{ConfigError, key_file};

pub const SCHEME: &str = "pkcs11:";
const ATTRIBUTES: [&str; 10] =
    ["token", "serial", "manufacturer", "model", "object", "id", "type", "module-path", "pin-source", "pin-value"];

struct Uri(BTreeMap<String, Vec<u8>>);

impl Uri {
    fn parse(text: &str) -> Result<Self, String> {
        let parts = text[SCHEME.len()..].split([';', '?', '&']).map(str::trim).filter(|part| !part.is_empty());
        let attribute = |part: &str| match part.split_once('=').filter(|(name, _)| ATTRIBUTES.contains(name)) {
            Some((name, value)) => Ok((name.into(), percent_encoding::percent_decode_str(value).collect())),
            None => Err(format!("a key's URI may have only the attributes {}", ATTRIBUTES.join(", "))),
        };
        parts.map(attribute).collect::<Result<_, _>>().map(Self)
    }

    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|bytes| String::from_utf8_lossy(bytes).into())
    }
}

enum Fault {
    /// Trying again may help.
    Absent(String),
    /// Trying again would lock the token.
    Pin(String),
    Wrong(String),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Pkcs11(
                code @ (RvError::PinIncorrect | RvError::PinLocked | RvError::PinExpired | RvError::PinLenRange),
                _,
            ) => Self::Pin(format!("the token refuses the PIN ({code:?})")),
            Error::Pkcs11(code, function) => Self::Absent(format!("the token's {function:?} fails with {code:?}")),
            other => Self::Absent(other.to_string()),
        }
    }
}

struct Device {
    module: Pkcs11,
    uri: Uri,
    /// `None` once the token has refused it.
    pin: Option<AuthPin>,
    open: Option<(Session, ObjectHandle)>,
}

impl Device {
    fn log_in(&mut self) -> Result<Session, Fault> {
        let mut slots = self.module.get_slots_with_initialized_token()?;
        slots.retain(|&slot| {
            self.module.get_token_info(slot).is_ok_and(|info| {
                let its = [
                    ("token", info.label()),
                    ("serial", info.serial_number()),
                    ("manufacturer", info.manufacturer_id()),
                    ("model", info.model()),
                ];
                its.into_iter().all(|(name, value)| self.uri.text(name).is_none_or(|wanted| wanted == value))
            })
        });
        let session = match slots[..] {
            // A container is restarted whatever its exit code.
            [slot] if self.module.get_token_info(slot)?.user_pin_final_try() => {
                return Err(Fault::Pin(
                    "one more wrong PIN would lock the token: log in once with its own tool".into(),
                ));
            }
            [slot] => self.module.open_ro_session(slot)?,
            [] => return Err(Fault::Absent("the module shows this user no such token".into())),
            _ => return Err(Fault::Wrong("several tokens match: add token= or serial=".into())),
        };
        let pin = self.pin.as_ref().ok_or(Fault::Pin("the token has refused the PIN".into()))?;
        match session.login(UserType::User, Some(pin)) {
            Ok(()) | Err(Error::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(session),
            Err(error) => {
                let fault = Fault::from(error);
                self.pin.take_if(|_| matches!(fault, Fault::Pin(_)));
                Err(fault)
            }
        }
    }

    fn find(&self, session: &Session, class: ObjectClass, what: &str) -> Result<ObjectHandle, Fault> {
        let mut template = vec![Attribute::Class(class), Attribute::KeyType(KeyType::EC_EDWARDS)];
        template.extend(self.uri.0.get("object").cloned().map(Attribute::Label));
        template.extend(self.uri.0.get("id").cloned().map(Attribute::Id));
        match session.find_objects(&template)?[..] {
            [object] => Ok(object),
            [] => Err(Fault::Wrong(format!("the token has no such ed25519 {what} key"))),
            _ => Err(Fault::Wrong(format!("several {what} keys match: add object= or id="))),
        }
    }

    fn public_key(&mut self) -> Result<PublicKey, Fault> {
        let session = self.log_in()?;
        let (private, public) = (
            self.find(&session, ObjectClass::PRIVATE_KEY, "private")?,
            self.find(&session, ObjectClass::PUBLIC_KEY, "public")?,
        );
        let point = session.get_attributes(public, &[AttributeType::EcPoint])?;
        self.open = Some((session, private));
        // Tokens give the 32 bytes bare, or as a DER octet string.
        match &point[..] {
            [Attribute::EcPoint(point)] if matches!(point.len(), 32 | 34) => {
                Ok(PublicKey(*point.last_chunk().expect("it is that long")))
            }
            _ => Err(Fault::Wrong("that key is not an ed25519 key".into())),
        }
    }

    /// A session that has failed is dropped, so the next call opens another.
    fn sign(&mut self, message: &[u8]) -> Result<[u8; 64], Fault> {
        let (session, key) = match self.open.take() {
            Some(open) => open,
            None => {
                let session = self.log_in()?;
                let key = self.find(&session, ObjectClass::PRIVATE_KEY, "private")?;
                (session, key)
            }
        };
        let signature = session.sign(&Mechanism::Eddsa(EddsaParams::new(EddsaSignatureScheme::Pure)), key, message)?;
        self.open = Some((session, key));
        signature.try_into().map_err(|_| Fault::Wrong("its signature is not 64 bytes long".into()))
    }
}

struct TokenKey {
    uri: String,
    device: Mutex<Device>,
}

impl Token for TokenKey {
    fn sign(&self, message: &[u8]) -> Result<[u8; 64], String> {
        let mut device = self.device.lock().expect("nothing panics while it is held");
        // A token may close a session that has been idle.
        let signature = device.sign(message).or_else(|_| device.sign(message));
        signature.map_err(|(Fault::Absent(cause) | Fault::Pin(cause) | Fault::Wrong(cause))| cause)
    }

    fn uri(&self) -> &str {
        &self.uri
    }
}

/// The library runs inside this process, and a key file that somebody else sent may name any.
fn require_trusted(library: &str) -> Result<(), String> {
    let file = std::fs::metadata(library).map_err(|error| error.to_string())?;
    let is_own = [0, rustix::process::geteuid().as_raw()].contains(&file.uid()) && file.mode() & 0o022 == 0;
    let why = "it must have an absolute path, belong to root or to this user, and be writable by nobody else";
    (is_own && library.starts_with('/')).then_some(()).ok_or(why.into())
}

/// `name` is what errors call the key.
pub fn open(text: &str, name: &Path) -> Result<SecretKey, ConfigError> {
    let wrong = |cause: String| ConfigError::at(name, cause);
    let failure = |fault| match fault {
        Fault::Absent(cause) => ConfigError { may_pass: true, ..wrong(cause) },
        Fault::Pin(cause) | Fault::Wrong(cause) => wrong(cause),
    };
    let uri = Uri::parse(text).map_err(wrong)?;
    let library = uri
        .text("module-path")
        .ok_or_else(|| wrong("its URI must name the token's library: ?module-path=FILE".into()))?;
    require_trusted(&library).map_err(|cause| wrong(format!("cannot load {library}: {cause}")))?;
    let module = Pkcs11::new(&library).map_err(|error| wrong(format!("cannot load {library}: {error}")))?;
    match module.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
        Ok(()) | Err(Error::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => {}
        Err(error) => return Err(failure(error.into())),
    }
    let pin = match (uri.text("pin-value"), uri.text("pin-source")) {
        (Some(pin), _) => pin,
        (_, Some(file)) => key_file::first_line(Path::new(file.trim_start_matches("file:")))?,
        _ => key_file::passphrase(name)?,
    };
    let mut device = Device { module, uri, pin: Some(pin.into()), open: None };
    let public = device.public_key().map_err(failure)?;
    SecretKey::in_token(Arc::new(TokenKey { uri: text.into(), device: Mutex::new(device) }), public).map_err(wrong)
}
