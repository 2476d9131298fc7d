//! `module run`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use clap::Args;
use quorate_app::ledger::{self, Account, AccountState, Amount, MAX_HOLD, NewAccount, Op, Transfer};
use quorate_app::modules::Callee;
use quorate_types::message::{ModuleName, Rejection};
use quorate_types::text::{printable, stray_character};
use quorate_types::{Millis, codec};
use quorate_wasm::{Trace, Tracer, Wasm};
use serde::Serialize;
use serde_json::json;

use super::{LocalChain, ModuleFile, Party};
use crate::cli::files::read_text;
use crate::cli::{Failure, Output};
use crate::render::{Bytes, parse_integer, quoted};

const MAX_PARTIES: usize = 100;
const MAX_WAIT: Millis = 10 * MAX_HOLD;
const STEPS: &str = "\
A step is an operation, in which {NAME} stands for that party's key, or one of these:
  :as NAME                    act as this party from here on, and show its key; the first is admin
  :wait DURATION              let time pass, and timers fire
  :open ACCOUNT ASSET AMOUNT  open an account of this party's, with that much in it
  :pay FROM TO AMOUNT         make a transfer
  :hold ID FROM TO AMOUNT     make a hold that TO settles, for a module to collect
  :balance ACCOUNT            show a balance
  :freeze ACCOUNT             freeze an account, as the admins
  :rule ASSET                 make the module this asset's rule
  :deploy FILE [ARGUMENT]     upgrade the module";

#[derive(Args)]
#[command(after_help = STEPS)]
pub struct Run {
    #[arg(value_name = "FILE.wasm")]
    file: PathBuf,
    /// What to do, in order
    #[arg(value_name = "STEP", conflicts_with = "script")]
    steps: Vec<OsString>,
    /// Take the steps from a file, one on each line; # starts a line of comment
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// The input of its `on_deploy`
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    argument: OsString,
    /// What it is deployed as
    #[arg(long, default_value = "module")]
    name: ModuleName,
}

#[derive(Serialize)]
struct Event {
    party: String,
    data: Bytes,
}

struct Runner {
    chain: LocalChain,
    tracer: Tracer,
    module: ModuleName,
    /// Each with how many of its events have been shown.
    parties: Vec<(String, u64)>,
    party: Party,
    transfers: u64,
}

type Outcome = Result<Vec<u8>, Rejection>;

impl Run {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let steps = match &self.script {
            Some(path) => {
                let lines = read_text(path)?;
                let lines = lines.split(['\n', '\r']).map(str::trim);
                lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Vec::from).collect()
            }
            None => Vec::from_iter(self.steps.into_iter().map(OsString::into_vec)),
        };
        let tracer = Tracer::default();
        let (chain, parties) = (LocalChain::new(Wasm::traced(tracer.clone())), vec![("admin".into(), 0)]);
        let mut runner = Runner { chain, tracer, module: self.name, parties, party: Party::ADMIN, transfers: 0 };

        let argument = runner.expanded(&self.argument.into_vec())?;
        let outcome = runner.deploy(&self.file, argument)?;
        let (is_deployed, mut shown) = (outcome.is_ok(), vec![runner.show(b":deploy", outcome, output)?]);
        for step in steps.iter().filter(|_| is_deployed) {
            let outcome = runner.take(step)?;
            shown.push(runner.show(step, outcome, output)?);
        }
        output.done(json!({"steps": shown}))?;
        let refused = || Failure::no("the module refused its deployment", "Check --argument").after_result();
        is_deployed.then_some(()).ok_or_else(refused)
    }
}

impl Runner {
    fn deploy(&mut self, file: &Path, argument: Vec<u8>) -> Result<Outcome, Failure> {
        Ok(self.chain.deploy(self.module, &ModuleFile::load(file)?, argument).map(|()| Vec::new()))
    }

    fn party_named(&mut self, name: &str) -> Result<Party, Failure> {
        let known = self.parties.iter().position(|(its, _)| its == name).unwrap_or(self.parties.len());
        if known == MAX_PARTIES {
            return Err(Failure::usage(format!("a run has at most {MAX_PARTIES} parties"), "Name fewer"));
        }
        self.parties.extend((known == self.parties.len()).then(|| (name.into(), 0)));
        Ok(Party::named(name))
    }

    /// With a key for each word in braces.
    fn expanded(&mut self, text: &[u8]) -> Result<Vec<u8>, Failure> {
        let mut pieces = text.split(|&byte| byte == b'{');
        let mut whole = pieces.next().unwrap_or_default().to_vec();
        for piece in pieces {
            match piece
                .split_at(piece.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count())
            {
                (name @ [_, ..], [b'}', rest @ ..]) => {
                    let key = self.party_named(&String::from_utf8_lossy(name))?.key();
                    whole.extend([key.to_string().as_bytes(), rest].concat());
                }
                _ => whole.extend([b"{", piece].concat()),
            }
        }
        Ok(whole)
    }

    fn take(&mut self, step: &[u8]) -> Result<Outcome, Failure> {
        let Some(directive) = step.strip_prefix(b":").map(String::from_utf8_lossy) else {
            let operation = Callee::Module(self.module).address(self.expanded(step)?);
            return Ok(self.chain.run(self.party, operation));
        };
        let bad = |why: &dyn std::fmt::Display| {
            Failure::usage(format!("in the step {}, {why}", quoted(step)), "See `quorate module run --help`")
        };
        stray_character(&directive).map_or(Ok(()), |stray| Err(bad(&format!("there is {stray}"))))?;
        let amount = |text| parse_integer::<Amount>(text).map_err(|why| bad(&why));
        let words = shlex::split(&directive).ok_or_else(|| bad(&"a quotation does not end"))?;
        Ok(match Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["as", name] => {
                self.party = self.party_named(name)?;
                Ok(self.party.key().to_string().into())
            }
            ["wait", length] => {
                let length = humantime::parse_duration(length).map_err(|why| bad(&why))?.as_millis();
                let length = Millis::try_from(length).ok().filter(|&length| length <= MAX_WAIT);
                self.chain.wait(length.ok_or_else(|| bad(&"a wait is at most 10 years"))?);
                Ok(Vec::new())
            }
            ["open", account, asset, funds] => self.open(account, asset, amount(funds)?),
            ["pay", from, to, sum] => self.pay(self.party, from, to, amount(sum)?),
            ["hold", id, from, to, sum] => {
                let hold = Transfer::new(id).leg(from, to, amount(sum)?).with_hold(Some(MAX_HOLD));
                self.in_ledger(self.party, Op::Transfer(hold.with_settler(Some(to.into()))))
            }
            ["balance", name] => {
                let account =
                    self.chain.run(Party::ADMIN, (ledger::ID, codec::encode(&Op::Account { name: name.into() })));
                account.map(|it| {
                    codec::decode::<Account>(&it).expect("the ledger has encoded it").balance.to_string().into()
                })
            }
            ["freeze", name] => {
                self.in_ledger(Party::ADMIN, Op::SetState { name: name.into(), state: AccountState::Frozen })
            }
            ["rule", asset] => {
                self.in_ledger(Party::ADMIN, Op::SetRule { asset: asset.into(), rule: Some(self.module) })
            }
            ["deploy", file, ref argument @ ..] => {
                let argument = self.expanded(argument.join(" ").as_bytes())?;
                self.deploy(Path::new(file), argument)?
            }
            _ => return Err(bad(&"the words are not those of any step")),
        })
    }

    fn in_ledger(&mut self, party: Party, operation: Op) -> Outcome {
        self.chain.run(party, (ledger::ID, codec::encode(&operation))).map(|_| Vec::new())
    }

    fn pay(&mut self, party: Party, from: &str, to: &str, amount: Amount) -> Outcome {
        self.transfers += 1;
        self.in_ledger(party, Op::Transfer(Transfer::new(format!("payment {}", self.transfers)).leg(from, to, amount)))
    }

    fn open(&mut self, account: &str, asset: &str, funds: Amount) -> Outcome {
        let opened = self.in_ledger(self.party, Op::Open(NewAccount::new(account, asset)))?;
        let mint = format!("mint/{asset}");
        // It is there already, unless this is the asset's first account.
        let _ = self.in_ledger(Party::ADMIN, Op::Open(NewAccount::new(&mint, asset).with_overdraft(true)));
        if funds == 0 { Ok(opened) } else { self.pay(Party::ADMIN, &mint, account, funds) }
    }

    fn new_events(&mut self) -> Vec<(String, Vec<u8>)> {
        let mut events = Vec::new();
        for (name, shown) in &mut self.parties {
            while let page @ [.., last] = &self.chain.events(Party::named(name), *shown + 1)[..] {
                events.extend(page.iter().map(|event| (name.clone(), event.data.clone())));
                *shown = last.number;
            }
        }
        events
    }

    /// Prints a step for a person, and returns its JSON.
    fn show(&mut self, step: &[u8], outcome: Outcome, output: Output) -> Result<serde_json::Value, Failure> {
        let (Trace { logs, fuel, place }, events) = (self.tracer.take(), self.new_events());
        let mut lines = vec![format!("> {}", printable(step))];
        lines.extend(logs.iter().map(|line| format!("  log: {}", printable(line))));
        lines.extend(
            events
                .iter()
                .map(|(party, data)| format!("  event for {}: {}", printable(party.as_bytes()), printable(data))),
        );
        lines.extend(match &outcome {
            Ok(result) => (!result.is_empty()).then(|| format!("  result: {}", printable(result))),
            Err(why) => Some(format!("  refused ({}): {}", why.code(), printable(why.reason().as_bytes()))),
        });
        lines.extend(place.iter().map(|place| format!("  stopped: {}", printable(place.as_bytes()))));
        lines.extend((fuel > 0).then(|| format!("  fuel: {fuel}")));
        output.lines(lines)?;
        let refusal = outcome.as_ref().err();
        Ok(json!({
            "step": Bytes::from(step.to_vec()),
            "result": outcome.as_ref().ok().cloned().map(Bytes::from),
            "code": refusal.map(Rejection::code),
            "reason": refusal.map(Rejection::reason),
            "fuel": fuel,
            "logs": Vec::from_iter(logs.into_iter().map(Bytes::from)),
            "events": Vec::from_iter(events.into_iter().map(|(party, data)| Event { party, data: data.into() })),
            "place": place,
        }))
    }
}
