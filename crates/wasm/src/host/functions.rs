//! What each import does. `docs/engineer/module-interface.md` is their specification.

use std::ops::Range;

use quorate_app::ledger::{Amount, MAX_MEMO_BYTES, Transfer};
use quorate_app::modules::{Export, money};
use quorate_app::{Context, check_size};
use quorate_types::crypto::{Digest, PublicKey};
use quorate_types::limits::{MAX_KEY_BYTES, MAX_TIMER_KEY_BYTES};
use quorate_types::message::{ModuleName, Rejection};

use super::{Session, Stop};
use crate::instance::Ending;
use crate::rules::{BYTES_PER_FUEL, HASHED_BYTE_FUEL, MAX_CODE_BYTES, MAX_OUTPUT_BYTES, MAX_REASON_BYTES};

const NOTHING: i32 = -1;

pub struct Host<'s, 'a, 'b> {
    pub(super) session: &'s mut Session<'a, 'b>,
    pub(super) memory: &'s mut [u8],
}

impl Host<'_, '_, '_> {
    fn bounded(&self, start: u32, length: usize) -> Result<Range<usize>, Stop> {
        let range = start as usize..start as usize + length;
        let outside = Stop::Ended(Ending::Trapped("an import was given memory that is out of bounds"));
        (range.end <= self.memory.len()).then_some(range).ok_or(outside)
    }

    /// Pays for a range of memory.
    fn range(&mut self, start: u32, length: u32) -> Result<Range<usize>, Stop> {
        let range = self.bounded(start, length as usize)?;
        self.session.charge(range.len() / BYTES_PER_FUEL).map(|_| range)
    }

    fn sized(&mut self, what: &str, start: u32, length: u32, limit: usize) -> Result<Range<usize>, Stop> {
        let range = self.range(start, length)?;
        Ok(check_size(what, range.len(), limit).map(|()| range)?)
    }

    fn array<const N: usize>(&mut self, start: u32) -> Result<[u8; N], Stop> {
        let range = self.range(start, N as u32)?;
        Ok(self.memory[range].try_into().expect("it has that length"))
    }

    fn write(&mut self, out: u32, bytes: &[u8]) -> Result<(), Stop> {
        let range = self.range(out, bytes.len() as u32)?;
        self.memory[range].copy_from_slice(bytes);
        Ok(())
    }

    fn give(&mut self, bytes: Option<&[u8]>, out: u32, room: u32) -> Result<i32, Stop> {
        let room = self.bounded(out, room as usize)?.len();
        let Some(bytes) = bytes else { return Ok(NOTHING) };
        self.write(out, &bytes[..bytes.len().min(room)]).map(|()| bytes.len() as i32)
    }

    pub fn input(&mut self, out: u32, room: u32) -> Result<i32, Stop> {
        self.give(Some(self.session.call.input), out, room)
    }

    pub fn output(&mut self, bytes: u32, length: u32) -> Result<(), Stop> {
        let bytes = self.range(bytes, length)?;
        check_size("a result", self.session.output.len() + bytes.len(), MAX_OUTPUT_BYTES)?;
        self.session.output.extend_from_slice(&self.memory[bytes]);
        Ok(())
    }

    pub fn refuse(&mut self, code: u32, code_length: u32, reason: u32, length: u32) -> Result<(), Stop> {
        let (code, reason) = (self.range(code, code_length)?, self.range(reason, length)?);
        let (code, reason) = (&self.memory[code], &self.memory[reason]);
        let is_allowed = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if !(1..=MAX_CODE_BYTES).contains(&code.len()) || !code.iter().all(is_allowed) {
            return Err(Rejection::invalid("the module refused it, with a code that is not well formed").into());
        }
        // How a library mends bad text could change, and where good text ends cannot.
        let text = reason[..reason.len().min(MAX_REASON_BYTES)].utf8_chunks().next().map_or("", |it| it.valid());
        Err(Rejection::new(str::from_utf8(code).expect("it is ASCII"), text).into())
    }

    pub fn log(&mut self, text: u32, length: u32) -> Result<(), Stop> {
        let text = self.range(text, length)?;
        self.session.tracer.into_iter().for_each(|tracer| tracer.log(&self.memory[text.clone()]));
        Ok(())
    }

    pub fn caller(&mut self, out: u32) -> Result<i32, Stop> {
        let context = &self.session.context;
        let (caller, flags) =
            (*context.caller(), i32::from(context.caller_is_admin()) | i32::from(context.caller_is_auditor()) << 1);
        self.write(out, &caller.0).map(|()| flags)
    }

    pub fn party_of(&mut self, key: u32, out: u32) -> Result<(), Stop> {
        let key = PublicKey(self.array(key)?);
        self.write(out, &self.session.context.party_of(&key).0)
    }

    pub fn module_party(&mut self, out: u32) -> Result<(), Stop> {
        self.write(out, &self.session.call.module.party().0)
    }

    pub fn height(&mut self) -> Result<u64, Stop> {
        Ok(self.session.context.height())
    }

    pub fn time(&mut self) -> Result<u64, Stop> {
        Ok(self.session.context.time())
    }

    pub fn date(&mut self) -> Result<u64, Stop> {
        Ok(self.session.context.date())
    }

    pub fn get(&mut self, key: u32, length: u32, out: u32, room: u32) -> Result<i32, Stop> {
        let key = self.sized("a key", key, length, MAX_KEY_BYTES)?;
        let value = self.session.context.get(&self.memory[key]);
        self.give(value.as_deref(), out, room)
    }

    pub fn put(&mut self, key: u32, key_length: u32, value: u32, length: u32) -> Result<(), Stop> {
        let (key, value) = (self.range(key, key_length)?, self.range(value, length)?);
        Ok(self.session.context.put(&self.memory[key], self.memory[value].to_vec())?)
    }

    pub fn delete(&mut self, key: u32, length: u32) -> Result<(), Stop> {
        let key = self.sized("a key", key, length, MAX_KEY_BYTES)?;
        self.session.context.delete(&self.memory[key]);
        Ok(())
    }

    pub fn next(&mut self, from: u32, length: u32, out: u32, room: u32) -> Result<i32, Stop> {
        // The longest key and a zero byte.
        let from = self.sized("a key", from, length, MAX_KEY_BYTES + 1)?;
        let first = self.session.context.next_key(&self.memory[from]);
        self.give(first.as_deref(), out, room)
    }

    pub fn emit(&mut self, party: u32, data: u32, length: u32) -> Result<u64, Stop> {
        let (party, data) = (PublicKey(self.array(party)?), self.range(data, length)?);
        Ok(self.session.context.emit(&party, &self.memory[data])?)
    }

    pub fn set_timer(&mut self, at: u64, key: u32, length: u32) -> Result<(), Stop> {
        let key = self.range(key, length)?;
        // Timers fire in order of time, so a module could otherwise keep all others waiting.
        if at < self.session.context.time() {
            return Err(Rejection::invalid("the module set a timer for a time that is past").into());
        }
        Ok(self.session.context.set_timer(at, &self.memory[key])?)
    }

    pub fn cancel_timer(&mut self, at: u64, key: u32, length: u32) -> Result<(), Stop> {
        let key = self.sized("a timer's key", key, length, MAX_TIMER_KEY_BYTES)?;
        self.session.context.cancel_timer(at, &self.memory[key]);
        Ok(())
    }

    pub fn sha256(&mut self, bytes: u32, length: u32, out: u32) -> Result<(), Stop> {
        let bytes = self.range(bytes, length)?;
        self.session.charge(HASHED_BYTE_FUEL * bytes.len())?;
        self.write(out, &Digest::sha256(&self.memory[bytes]).0)
    }

    /// `None` if the ledger refuses. Bad text is such a refusal too, since it often comes from a caller.
    fn in_ledger<T, const N: usize>(
        &mut self,
        texts: [(u32, u32); N],
        step: impl FnOnce(&mut Context<'_>, ModuleName, [&str; N]) -> Result<T, Rejection>,
    ) -> Result<Option<T>, Stop> {
        if self.session.call.export == Export::Approve {
            return Err(Rejection::invalid("a rule may not use the ledger").into());
        }
        let ranges =
            texts.into_iter().map(|(start, length)| self.range(start, length)).collect::<Result<Vec<_>, _>>()?;
        let text = |range: Range<usize>| {
            check_size("a name or a memo", range.len(), MAX_MEMO_BYTES)?;
            str::from_utf8(&self.memory[range]).map_err(|_| Rejection::invalid("a name or a memo is not UTF-8"))
        };
        let texts = ranges.into_iter().map(text).collect::<Result<Vec<_>, _>>();
        let Session { context, call, ledger_refusal, .. } = &mut *self.session;
        let result = texts.and_then(|texts| step(context, call.module, std::array::from_fn(|at| texts[at])));
        Ok(result.map_err(|why| *ledger_refusal = Some(why)).ok())
    }

    fn status(&mut self, found: Option<&[u8]>, out: u32) -> Result<i32, Stop> {
        found.map_or(Ok(NOTHING), |bytes| self.write(out, bytes).map(|()| 0))
    }

    pub fn open_account(&mut self, name: u32, name_length: u32, asset: u32, length: u32) -> Result<i32, Stop> {
        let texts = [(name, name_length), (asset, length)];
        let done = self.in_ledger(texts, |it, module, [name, asset]| money::open_account(it, module, name, asset))?;
        Ok(done.map_or(NOTHING, |()| 0))
    }

    pub fn balance(&mut self, name: u32, length: u32, out: u32) -> Result<i32, Stop> {
        let balance = self.in_ledger([(name, length)], |it, module, [name]| money::balance(it, module, name))?;
        self.status(balance.map(Amount::to_le_bytes).as_ref().map(|bytes| &bytes[..]), out)
    }

    pub fn owner(&mut self, name: u32, length: u32, out: u32) -> Result<i32, Stop> {
        let owner = self.in_ledger([(name, length)], |it, module, [name]| money::owner(it, module, name))?;
        self.status(owner.as_ref().map(|bytes| &bytes[..]), out)
    }

    #[expect(clippy::too_many_arguments, reason = "an import takes only numbers")]
    pub fn pay(
        &mut self,
        from: u32,
        from_length: u32,
        to: u32,
        to_length: u32,
        amount: u32,
        memo: u32,
        length: u32,
    ) -> Result<i32, Stop> {
        let amount = Amount::from_le_bytes(self.array(amount)?);
        let done =
            self.in_ledger([(from, from_length), (to, to_length), (memo, length)], |it, module, [from, to, memo]| {
                money::pay(it, module, Transfer::new("").leg(from, to, amount).with_memo(memo))
            })?;
        Ok(done.map_or(NOTHING, |()| 0))
    }

    pub fn collect(&mut self, id: u32, length: u32, out: u32, room: u32) -> Result<i32, Stop> {
        let leg = self.in_ledger([(id, length)], |it, module, [id]| money::collect(it, module, id))?;
        self.give(leg.as_deref(), out, room)
    }

    pub fn refusal(&mut self, out: u32, room: u32) -> Result<i32, Stop> {
        let text = self.session.ledger_refusal.as_ref().map(|why| format!("{} {why}", why.code()));
        self.give(text.as_ref().map(String::as_bytes), out, room)
    }
}
