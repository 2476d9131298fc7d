//! A name registry, run as a daemon of its own. A name belongs to the first key that claims it, for a year.
//!
//! The program has every `quorate` command, and its replicas run this application beside the built-in ones:
//!
//! ```sh
//! registry dev &
//! registry call 100 'claim shop 10.0.0.7' --receipt claim.json
//! registry call 100 'resolve shop'
//! registry sim --seeds 0..100
//! ```

use std::process::ExitCode;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate::{Application, Applications, Context, PublicKey, Rejection};

const ID: u16 = 100;
const YEAR_MS: u64 = 365 * 24 * 3_600_000;
const MAX_COMMAND_BYTES: usize = 512;

enum Command<'a> {
    /// Takes a free name, or renews one's own.
    Claim {
        name: &'a str,
        address: &'a str,
    },
    Release {
        name: &'a str,
    },
    Resolve {
        name: &'a str,
    },
}

impl<'a> Command<'a> {
    /// An operation is any bytes that a client signed, so nothing here may panic.
    fn parse(operation: &'a [u8]) -> Result<Self, Rejection> {
        let text = str::from_utf8(operation).ok().filter(|text| text.len() <= MAX_COMMAND_BYTES);
        match Vec::from_iter(text.unwrap_or_default().split_ascii_whitespace())[..] {
            ["claim", name, address] => Ok(Self::Claim { name, address }),
            ["release", name] => Ok(Self::Release { name }),
            ["resolve", name] => Ok(Self::Resolve { name }),
            _ => Err(Rejection::new(
                "invalid",
                format!("send claim NAME ADDRESS, release NAME or resolve NAME, in up to {MAX_COMMAND_BYTES} bytes"),
            )),
        }
    }
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Lease {
    owner: PublicKey,
    address: String,
    expiry: u64,
}

/// It goes by the block's time, since every replica must reach the same result.
fn live_lease(context: &mut Context<'_>, name: &str) -> Option<Lease> {
    let lease: Lease = borsh::from_slice(&context.get(name.as_bytes())?).ok()?;
    (lease.expiry > context.time()).then_some(lease)
}

fn check_owner(context: &mut Context<'_>, name: &str) -> Result<(), Rejection> {
    match live_lease(context, name) {
        Some(Lease { owner, .. }) if owner != *context.caller() => {
            Err(Rejection::new("taken", format!("{name} belongs to key {owner}")))
        }
        _ => Ok(()),
    }
}

/// It has no fields: all state is in the context, which checkpoints and snapshots cover.
struct Registry;

impl Application for Registry {
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        match Command::parse(operation)? {
            Command::Claim { name, address } => {
                check_owner(context, name)?;
                let expiry = context.time().saturating_add(YEAR_MS);
                let lease = Lease { owner: *context.caller(), address: address.into(), expiry };
                context.put(name.as_bytes(), borsh::to_vec(&lease).expect("a vector takes any bytes"))?;
                Ok(b"claimed".into())
            }
            Command::Release { name } => {
                check_owner(context, name)?;
                context.delete(name.as_bytes());
                Ok(b"released".into())
            }
            Command::Resolve { name } => {
                let unknown = || Rejection::new("unknown_name", format!("nobody holds {name}"));
                Ok(live_lease(context, name).ok_or_else(unknown)?.address.into())
            }
        }
    }

    fn only_reads(&self, operation: &[u8], _: &Context<'_>) -> bool {
        matches!(Command::parse(operation), Ok(Command::Resolve { .. }))
    }

    /// For `registry sim`. With so few names, clients often clash.
    fn sample_operation(&self, random: u64) -> Option<Vec<u8>> {
        let [verb, name, ..] = random.to_le_bytes().map(|byte| byte % 4);
        Some(Vec::from(match verb {
            0 => format!("release {name}"),
            1 => format!("resolve {name}"),
            _ => format!("claim {name} {random}"),
        }))
    }
}

fn main() -> ExitCode {
    quorate::main(Applications::built_in().with(ID, Registry))
}
