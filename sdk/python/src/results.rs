//! Builds the dataclasses of `quorate.values`. Each gets its fields in their order there.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};
use quorate_app::kv;
use quorate_app::ledger::{
    Account, AccountPage, AccountState, Asset, Details, Entry, Event, EventKind, Leg, ListedAccount, Metadata, Payee,
    Ref, Reversal, Standing, Statement, StatementPage, Status, Transfer,
};
use quorate_types::crypto::PublicKey;
use quorate_types::message::{Fate, Module, OpResult, RawEvent};
use quorate_types::proof::Receipt;

use crate::failure::Failure;
use crate::session::{Ran, Record};

pub type Object<'py> = PyResult<Bound<'py, PyAny>>;

pub trait ToPython {
    fn to_python(self, py: Python<'_>) -> Object<'_>;
}

macro_rules! class {
    ($py:expr, $class:ident) => {{
        static CLASS: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        CLASS.import($py, "quorate", stringify!($class))?
    }};
}

macro_rules! build {
    ($py:expr, $class:ident($($field:expr),* $(,)?)) => {
        $crate::results::class!($py, $class).call1(($($field.to_python($py)?,)*))
    };
}

pub(crate) use {build, class};

macro_rules! convert {
    ($($type:ty => |$it:pat_param, $py:ident| $body:expr;)*) => {$(
        impl ToPython for $type {
            fn to_python(self, $py: Python<'_>) -> Object<'_> {
                let $it = self;
                $body
            }
        }
    )*};
}

macro_rules! as_they_are {
    ($($type:ty),*) => { convert! { $($type => |it, py| it.into_bound_py_any(py);)* } };
}

macro_rules! member {
    ($py:expr, $class:ident, $value:expr, { $($variant:pat => $name:literal),* $(,)? }) => {
        class!($py, $class).getattr(match $value {
            $($variant => pyo3::intern!($py, $name),)*
            other => return Err(PyNotImplementedError::new_err(format!("this package does not know {other:?}"))),
        })
    };
}

pub struct Bytes(pub Vec<u8>);

/// A plain `Vec` becomes a tuple, as suits a field of a frozen dataclass.
pub struct List<T>(pub Vec<T>);

pub struct Proved<T>(pub T, pub Option<Box<Receipt>>);

pub struct Found {
    pub sender: PublicKey,
    pub ran: Ran<(Transfer, Standing)>,
}

as_they_are!(bool, u8, u16, u32, u64, i64, i128, String, Metadata);

convert! {
    () => |(), py| Ok(py.None().into_bound(py));
    Bytes => |it, py| Ok(PyBytes::new(py, &it.0).into_any());
    PublicKey => |it, py| it.to_string().to_python(py);
    Ref => |it, py| it.to_string().to_python(py);
    Box<Receipt> => |it, py| (*it).to_python(py);

    Status => |it, py| member!(py, Status, it, {
        Self::Posted => "POSTED", Self::Held => "HELD", Self::Offered => "OFFERED", Self::Voided => "VOIDED",
        Self::Expired => "EXPIRED",
    });
    AccountState => |it, py| member!(py, AccountState, it, {
        Self::Open => "OPEN", Self::Frozen => "FROZEN", Self::Closed => "CLOSED",
    });
    EventKind => |it, py| member!(py, EventKind, it, {
        Self::Opened => "OPENED", Self::CarriedOver => "CARRIED_OVER", Self::Frozen => "FROZEN",
        Self::Unfrozen => "UNFROZEN", Self::Closed => "CLOSED", Self::Posted => "POSTED", Self::Held => "HELD",
        Self::Offered => "OFFERED", Self::Accepted => "ACCEPTED", Self::Voided => "VOIDED", Self::Expired => "EXPIRED",
    });

    Leg => |it, py| build!(py, Leg(it.from, it.to, it.amount));
    Reversal => |it, py| build!(py, Reversal(it.of, it.leg, it.amount));
    Transfer => |it, py| {
        build!(py, Transfer(it.id, it.legs, it.memo, it.hold, it.settler, it.offer, it.reverses, it.metadata))
    };
    (Ref, Ran<Standing>) => |(reference, Ran { reply, request, receipt }), py| {
        let it = reply.result;
        build!(py, Standing(reference, it.status, it.height, it.time, it.part, request, receipt))
    };
    Found => |Found { sender, ran }, py| {
        let (transfer, it) = ran.reply.result;
        build!(py, Found(Ref::of(&sender, &transfer.id), transfer, it.status, it.height, it.time, it.part, ran.receipt))
    };
    Proved<Details> => |Proved(it, receipt), py| {
        let reference = Ref::of(&it.sender, &it.transfer.id);
        let Standing { status, height, time, part, .. } = it.standing;
        build!(py, Details(
            reference, it.transfer, status, height, time, part, receipt, it.sender, it.assets, it.reversed, it.expiry,
            it.awaiting,
        ))
    };
    Proved<Account> => |Proved(it, receipt), py| {
        build!(py, Account(it.asset, it.owner, it.overdraft, it.balance, it.held, receipt))
    };
    Payee => |it, py| build!(py, Payee(it.asset, it.owner, it.state, it.scale));
    Asset => |Asset { registration: it, issued, rule, .. }, py| {
        build!(py, Asset(it.map(|it| it.scale), it.map(|it| it.issuer), it.and_then(|it| it.cap), issued, rule.map(|it| it.to_string())))
    };
    ListedAccount => |it, py| {
        build!(py, ListedAccount(it.name, it.asset, it.owner, it.overdraft, it.balance, it.state, it.metadata))
    };
    AccountPage => |it, py| build!(py, AccountPage(it.accounts, it.next, it.of_all_parties));
    Entry => |it, py| {
        let reference = Ref::of(&it.sender, &it.transfer.id);
        build!(py, Entry(reference, it.sender, it.transfer, it.posted.height, it.posted.time, it.balance))
    };
    Statement => |it, py| build!(py, HistoryPage(it.entries, it.next.map(hex::encode)));
    StatementPage => |it, py| build!(py, StatementPage(it.asset, it.opening, it.entries, it.next.map(hex::encode)));
    Event => |it, py| {
        let reference = it.transfer.as_ref().map(|(sender, transfer)| Ref::of(sender, &transfer.id));
        let (sender, transfer) = it.transfer.unzip();
        build!(py, Event(it.number, it.height, it.time, it.kind, it.account, reference, sender, transfer, it.by))
    };

    (Vec<u8>, Vec<u8>) => |(key, value), py| vec![Bytes(key), Bytes(value)].to_python(py);
    kv::Page => |it, py| build!(py, ScanPage(it.entries, it.next.map(Bytes)));
    Record => |it, py| build!(py, Record(it.number, it.height, it.request, Bytes(it.bytes)));
    Module => |it, py| build!(py, Module(it.name.to_string(), it.digest.map(hex::encode), it.since, it.name.party()));

    RawEvent => |it, py| build!(py, RawEvent(it.number, it.height, it.time, Bytes(it.data)));

    OpResult => |it, py| {
        let status = member!(py, OutcomeStatus, &it, {
            Self::Done => "DONE", Self::Value(_) => "VALUE", Self::Rejected(_) => "REFUSED", Self::NoRoom => "NOT_RUN",
            Self::Forgotten(_) => "FORGOTTEN",
        })?;
        let (value, refusal) = match it {
            Self::Value(bytes) => (Some(Bytes(bytes)), None),
            Self::Rejected(why) => (None, Some((why.code().to_owned(), why.reason().to_owned()))),
            _ => (None, None),
        };
        let (code, reason) = refusal.unzip();
        build!(py, Outcome(status.unbind(), value, code, reason))
    };
    Fate => |it, py| {
        let fate = member!(py, FateKind, &it, {
            Self::Ran { .. } => "RAN", Self::MayStillRun => "MAY_STILL_RUN", Self::NeverRuns => "NEVER_RUNS",
            Self::TooOld => "TOO_OLD", Self::Unknown { .. } => "UNKNOWN",
        })?;
        let (height, results) =
            if let Self::Ran { height, results } = it { (Some(height.0), results) } else { (None, vec![]) };
        build!(py, Fate(fate.unbind(), height, results))
    };
    Py<PyAny> => |it, py| Ok(it.into_bound(py));
}

impl<T: ToPython> ToPython for Option<T> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        self.map_or_else(|| ().to_python(py), |value| value.to_python(py))
    }
}

/// A failure among many results is returned, and not raised.
impl<T: ToPython> ToPython for Result<T, Failure> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        self.map_or_else(|failure| failure.to_python(py), |value| value.to_python(py))
    }
}

fn each<T: ToPython>(items: Vec<T>, py: Python<'_>) -> PyResult<Vec<Bound<'_, PyAny>>> {
    items.into_iter().map(|item| item.to_python(py)).collect()
}

impl<T: ToPython> ToPython for Vec<T> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        Ok(PyTuple::new(py, each(self, py)?)?.into_any())
    }
}

impl<T: ToPython> ToPython for List<T> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        Ok(PyList::new(py, each(self.0, py)?)?.into_any())
    }
}

impl<T: ToPython> ToPython for Ran<T> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        build!(py, Reply(self.reply.result, self.reply.height, self.request, self.receipt))
    }
}
