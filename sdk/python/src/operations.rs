//! Turns the name and arguments of a method into its work.

use std::sync::Arc;

use pyo3::exceptions::{PyNotImplementedError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use quorate_app::ledger::{Amount, Moment, NewAccount, Period, Ref, Registration, Step};
use quorate_client::{Operation, OperationId};

use crate::arguments::{Arguments, Hex, Transfers};
use crate::call::Work;
use crate::failure::Failure;
use crate::results::{Bytes, Found, List, Proved, ToPython};
use crate::session::Session;

const MAX_IDEMPOTENCY_KEY_BYTES: usize = 256;

pub fn prepare(session: Arc<Session>, name: &str, arguments: &Arguments<'_>) -> PyResult<Work> {
    let it = Method { session, arguments, proves: arguments.get::<Option<bool>>("receipt")?.unwrap_or(false) };
    let (bytes, text) = (|name| arguments.get::<Bytes>(name).map(|it| it.0), |name| arguments.get::<String>(name));
    let limit = || arguments.get("limit");
    match name {
        "open_account" => it.reply(Operation::open_account(
            NewAccount::new(text("name")?, text("asset")?)
                .with_owner(arguments.get("owner")?)
                .with_overdraft(arguments.get("overdraft")?)
                .with_metadata(arguments.get::<Option<_>>("metadata")?.unwrap_or_default()),
        )),
        "set_account_state" => it.reply(Operation::set_account_state(text("name")?, arguments.get("state")?)),
        "register_asset" => it.reply(Operation::register_asset(
            text("name")?,
            Registration::new(arguments.get("scale")?, arguments.get("issuer")?, arguments.get("cap")?),
        )),
        "set_rule" => it.reply(Operation::set_rule(text("asset")?, arguments.get("module")?)),
        "submit" => {
            let transfer = arguments.get("transfer")?;
            Ok(Work::new(true, async move { it.session.transfer(transfer, it.proves).await }))
        }
        "submit_many" => {
            let Transfers(transfers) = arguments.get("transfers")?;
            Ok(Work::new(true, async move { Ok(List(it.session.transfers(transfers).await)) }))
        }
        "accept" => it.settle(Step::Accept),
        "post" => it.settle(Step::Post(arguments.get::<Option<Amount>>("amount")?)),
        "void" => it.settle(Step::Void),
        "account" => it.proved(Operation::account(text("name")?)),
        "payee" => it.read(Operation::payee(text("name")?)),
        "asset" => it.read(Operation::asset(text("name")?)),
        "transfer_by_ref" => it.proved(Operation::transfer_by_ref(arguments.get("ref")?)),
        "transfer_by_id" => {
            let find = Operation::find_transfer(text("id")?);
            Ok(Work::new(false, async move {
                Ok(Found { sender: it.session.party().await?, ran: it.session.run(find, it.proves).await? })
            }))
        }
        "history" => {
            let start = it.place()?;
            it.read(Operation::history(text("name")?, start, limit()?))
        }
        "statement" => {
            let after = it.moment("after_height", "after")?.unwrap_or(Moment::START);
            let until = it.moment("until_height", "until")?.unwrap_or(Moment::NOW);
            let statement = Operation::statement(text("name")?, Period { after, until }, it.place()?, limit()?);
            it.report(statement, after.height().max(until.height()))
        }
        "accounts" => {
            let start = arguments.get::<Option<String>>("start")?.unwrap_or_default();
            let at = it.moment("height", "at")?.unwrap_or(Moment::NOW);
            it.report(Operation::accounts(text("prefix")?, start, at, limit()?), at.height())
        }
        "events" => it.read_as(Operation::events(arguments.get("party")?, arguments.get("start")?, limit()?), List),

        "put" => it.reply(Operation::put(bytes("key")?, bytes("value")?)),
        "get" => it.read_as(Operation::get(bytes("key")?), |value| value.map(Bytes)),
        "delete" => it.reply(Operation::delete(bytes("key")?)),
        "add" => it.reply(Operation::add(bytes("key")?, arguments.get("amount")?)),
        "compare_and_set" => {
            let expected = arguments.get::<Option<Bytes>>("expected")?.map(|it| it.0);
            it.reply(Operation::compare_and_set(bytes("key")?, expected.as_deref(), bytes("value")?))
        }
        "scan" => {
            let start = arguments.get::<Option<Bytes>>("start")?.map(|it| it.0).unwrap_or_default();
            it.read(Operation::scan(bytes("prefix")?, start, limit()?))
        }

        "append" => {
            let append = it.keyed(Operation::append(bytes("record")?))?;
            Ok(Work::new(true, async move { it.session.append(append, it.proves).await }))
        }
        "record" => {
            let number = arguments.get("number")?;
            Ok(Work::new(false, async move { it.session.record(number).await.map_err(Failure::of_read) }))
        }

        "call" => it.reply_as(Operation::to(arguments.get("application")?, bytes("operation")?, false), Bytes),
        "read" => it.read_as(Operation::to(arguments.get("application")?, bytes("operation")?, true), Bytes),
        "raw_events" => {
            let (callee, start) = (arguments.get("application")?, arguments.get("start")?);
            let read = async move {
                let client = &it.session.client;
                client.run(Operation::raw_events(client.application_of(callee).await?, start)).await
            };
            Ok(Work::new(false, async move { read.await.map(|reply| List(reply.result)).map_err(Failure::of_read) }))
        }
        "modules" => it.read_as(Operation::modules(), List),

        "party" => Ok(Work::new(false, async move { it.session.party().await })),
        "lookup" => {
            let id: OperationId = arguments.get("request")?;
            Ok(Work::new(false, async move { it.session.client.fate_of(id).await.map_err(Failure::of_read) }))
        }
        "receipt" => {
            let (id, session): (OperationId, _) = (arguments.get("request")?, it.session);
            let find = async move { session.client.receipt_of(session.archive(), id).await.map_err(Failure::of_read) };
            Ok(Work::new(false, find))
        }
        _ => Err(PyNotImplementedError::new_err(name.to_owned())),
    }
}

struct Method<'a, 'py> {
    session: Arc<Session>,
    arguments: &'a Arguments<'py>,
    proves: bool,
}

impl Method<'_, '_> {
    fn read<T: ToPython + Send + 'static>(self, operation: Operation<T>) -> PyResult<Work> {
        self.read_as(operation, |result| result)
    }

    fn read_as<T: Send + 'static, U: ToPython + Send + 'static>(
        self,
        operation: Operation<T>,
        wrap: fn(T) -> U,
    ) -> PyResult<Work> {
        Ok(Work::new(false, async move { Ok(wrap(self.session.run(operation, false).await?.reply.result)) }))
    }

    /// A read of the past, which must not name a block that is still to come.
    fn report<T: ToPython + Send + 'static>(self, operation: Operation<T>, height: Option<u64>) -> PyResult<Work> {
        Ok(Work::new(false, async move {
            if let Some(height) = height {
                self.session.client.require_block(height).await.map_err(Failure::of_read)?;
            }
            Ok(self.session.run(operation, false).await?.reply.result)
        }))
    }

    /// A read whose result has room for a receipt.
    fn proved<T: Send + 'static>(self, operation: Operation<T>) -> PyResult<Work>
    where
        Proved<T>: ToPython,
    {
        Ok(Work::new(false, async move {
            let ran = self.session.run(operation, self.proves).await?;
            Ok(Proved(ran.reply.result, ran.receipt))
        }))
    }

    fn reply<T: ToPython + Send + 'static>(self, operation: Operation<T>) -> PyResult<Work> {
        self.reply_as(operation, |result| result)
    }

    fn reply_as<T: Send + 'static, U: ToPython + Send + 'static>(
        self,
        operation: Operation<T>,
        wrap: fn(T) -> U,
    ) -> PyResult<Work> {
        let operation = self.keyed(operation)?;
        Ok(Work::new(true, async move { Ok(self.session.run(operation, self.proves).await?.map(wrap)) }))
    }

    fn keyed<T>(&self, operation: Operation<T>) -> PyResult<Operation<T>> {
        match self.arguments.get("idempotency_key")? {
            None => Ok(operation),
            Some(Bytes(key)) if (1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len()) => {
                Ok(operation.with_idempotency_key(key))
            }
            Some(Bytes(key)) => Err(PyValueError::new_err(format!(
                "idempotency_key: it is from 1 to {MAX_IDEMPOTENCY_KEY_BYTES} bytes, not {}",
                key.len()
            ))),
        }
    }

    fn settle(self, step: Step) -> PyResult<Work> {
        let (reference, id) = (self.arguments.get::<Option<Ref>>("ref")?, self.arguments.get::<Option<String>>("id")?);
        if reference.is_some() == id.is_some() {
            return Err(PyTypeError::new_err("give either a ref, or the id of one of this party's transfers"));
        }
        Ok(Work::new(true, async move {
            let reference = match &id {
                Some(id) => Ref::of(&self.session.party().await?, id),
                None => reference.expect("one of them was given"),
            };
            // Version 1 of the ledger knows only the first two.
            let operation = match (id, step) {
                (Some(id), Step::Post(None)) => Operation::post_hold(id),
                (Some(id), Step::Void) => Operation::void_hold(id),
                _ => Operation::settle(reference, step),
            };
            Ok((reference, self.session.run(operation, self.proves).await?))
        }))
    }

    fn place<const BYTES: usize>(&self) -> PyResult<Option<[u8; BYTES]>> {
        Ok(self.arguments.get::<Option<Hex<BYTES>>>("start")?.map(|it| it.0))
    }

    fn moment(&self, height: &str, time: &str) -> PyResult<Option<Moment>> {
        let (height, time) = (self.arguments.get::<Option<u64>>(height)?, self.arguments.get::<Option<u64>>(time)?);
        let moment = Moment::NOW.by_height(height.unwrap_or(u64::MAX)).by_time(time.unwrap_or(u64::MAX));
        Ok(height.or(time).map(|_| moment))
    }
}
