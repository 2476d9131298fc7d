"""What both clients can do. The native module checks the arguments."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from ._native import Call, Connection
from ._waiting import Method
from .errors import ConfigError, QuorateError
from .receipts import Cluster, Receipt
from .values import (
    Account,
    AccountPage,
    AccountState,
    Asset,
    Details,
    Event,
    Fate,
    Found,
    HistoryPage,
    Leg,
    Module,
    Payee,
    RawEvent,
    Record,
    Reply,
    Reversal,
    ScanPage,
    Standing,
    StatementPage,
    Transfer,
)

Data = bytes | str
File = str | os.PathLike[str]
Metadata = Mapping[str, str] | None

MAX_TIMEOUT = 24 * 3600
MILLISECOND = timedelta(milliseconds=1)
EPOCH = datetime.fromtimestamp(0, UTC)


def _file(given: File | None, argument: str, variable: str) -> File:
    if not isinstance(given, str | os.PathLike | None):
        raise TypeError(f"{argument}: expected a path, not {type(given).__name__}")
    if file := os.environ.get(variable) if given is None else given:
        return file
    raise ConfigError(f"no file is named: give {argument}, or set {variable}; `quorate dev` prints both", "no_file")


def _length(duration: timedelta) -> int:
    if not isinstance(duration, timedelta):
        raise TypeError(f"duration: expected a timedelta, not {type(duration).__name__}")
    if duration < MILLISECOND:
        raise ValueError("duration: it must be at least 1 ms")
    return duration // MILLISECOND


def _time(name: str, date: datetime | None) -> int | None:
    if date is None:
        return None
    if not isinstance(date, datetime):
        raise TypeError(f"{name}: expected a datetime, not {type(date).__name__}")
    if date.utcoffset() is None:
        raise ValueError(f"{name}: it has no time zone")
    return max(0, (date - EPOCH) // MILLISECOND)


def _or_empty(metadata: Metadata) -> Mapping[str, str]:
    return {} if metadata is None else metadata


class Methods:
    def __init__(self, cluster_file: File | None = None, key_file: File | None = None, *, timeout: float = 10) -> None:
        """Starts connecting. The files default to QUORATE_CLUSTER and QUORATE_KEY, and `timeout` is in seconds."""
        if isinstance(timeout, bool) or not isinstance(timeout, int | float):
            raise TypeError(f"timeout: expected a number of seconds, not {type(timeout).__name__}")
        if not 0 < timeout <= MAX_TIMEOUT:
            raise ValueError(f"timeout: it must be above 0, and at most {MAX_TIMEOUT} seconds")
        self.cluster = Cluster.load(_file(cluster_file, "cluster_file", "QUORATE_CLUSTER"))
        self._connection = Connection(self.cluster._loaded, _file(key_file, "key_file", "QUORATE_KEY"), timeout)

    def close(self) -> None:
        """Disconnects without waiting. A write that is still under way raises OutcomeUnknownError."""
        self._connection.close()

    @Method
    def open_account(
        self,
        name: str,
        asset: str,
        *,
        owner: str | None = None,
        overdraft: bool = False,
        metadata: Metadata = None,
        idempotency_key: Data | None = None,
        receipt: bool = False,
    ) -> Call[Reply[None]]:
        """Opens an account, by default for this party. Only an admin or the asset's issuer may give it an overdraft."""
        return self._connection.call(
            "open_account",
            name=name,
            asset=asset,
            owner=owner,
            overdraft=overdraft,
            metadata=metadata,
            idempotency_key=idempotency_key,
            receipt=receipt,
        )

    @Method
    def set_account_state(
        self, name: str, state: AccountState, *, idempotency_key: Data | None = None, receipt: bool = False
    ) -> Call[Reply[None]]:
        """Closes one of this party's empty accounts. An admin or the asset's issuer freezes one, or opens it again."""
        return self._connection.call(
            "set_account_state", name=name, state=state, idempotency_key=idempotency_key, receipt=receipt
        )

    @Method
    def register_asset(
        self,
        name: str,
        *,
        scale: int,
        issuer: str,
        cap: int | None,
        idempotency_key: Data | None = None,
        receipt: bool = False,
    ) -> Call[Reply[None]]:
        """Registers an asset, or changes its issuer or cap, for an admin who needs no other's approval."""
        return self._connection.call(
            "register_asset",
            name=name,
            scale=scale,
            issuer=issuer,
            cap=cap,
            idempotency_key=idempotency_key,
            receipt=receipt,
        )

    @Method
    def transfer(
        self,
        from_: str,
        to: str,
        amount: int,
        *,
        id: str,
        memo: str = "",
        metadata: Metadata = None,
        receipt: bool = False,
    ) -> Call[Standing]:
        """Pays. Sending the same id again, at any later time, moves nothing and says where the transfer stands."""
        transfer = Transfer(id, (Leg(from_, to, amount),), memo, metadata=_or_empty(metadata))
        return self._connection.call("submit", transfer=transfer, receipt=receipt)

    @Method
    def hold(
        self,
        from_: str,
        to: str,
        amount: int,
        *,
        id: str,
        duration: timedelta,
        settler: str | None = None,
        memo: str = "",
        metadata: Metadata = None,
        receipt: bool = False,
    ) -> Call[Standing]:
        """Reserves money until it is posted or voided: by this party, or by the owner of the account `settler`."""
        legs = (Leg(from_, to, amount),)
        transfer = Transfer(id, legs, memo, hold_ms=_length(duration), settler=settler, metadata=_or_empty(metadata))
        return self._connection.call("submit", transfer=transfer, receipt=receipt)

    @Method
    def offer(
        self,
        legs: Iterable[Leg],
        *,
        id: str,
        duration: timedelta,
        memo: str = "",
        metadata: Metadata = None,
        receipt: bool = False,
    ) -> Call[Standing]:
        """Proposes legs from several owners. They all move when the last owner accepts."""
        transfer = Transfer(id, tuple(legs), memo, offer_ms=_length(duration), metadata=_or_empty(metadata))
        return self._connection.call("submit", transfer=transfer, receipt=receipt)

    @Method
    def reverse(
        self,
        ref: str,
        *,
        id: str,
        amount: int | None = None,
        leg: int | None = None,
        memo: str = "",
        metadata: Metadata = None,
        receipt: bool = False,
    ) -> Call[Standing]:
        """Pays back some or all of what a transfer paid this party, as a new transfer with this id."""
        transfer = Transfer(id, (), memo, reverses=Reversal(ref, leg, amount), metadata=_or_empty(metadata))
        return self._connection.call("submit", transfer=transfer, receipt=receipt)

    @Method
    def submit(self, transfer: Transfer, *, receipt: bool = False) -> Call[Standing]:
        """Makes a transfer of any kind, with any number of legs."""
        return self._connection.call("submit", transfer=transfer, receipt=receipt)

    @Method
    def submit_many(self, transfers: Iterable[Transfer]) -> Call[list[Standing | QuorateError]]:
        """Makes up to 1,000,000 transfers, in order. Each gets its result or its exception, which is not raised."""
        return self._connection.call("submit_many", transfers=transfers)

    @Method
    def accept(self, ref: str, *, receipt: bool = False) -> Call[Standing]:
        """Agrees to an offer, and reserves this party's legs."""
        return self._connection.call("accept", ref=ref, receipt=receipt)

    @Method
    def post(
        self, ref: str | None = None, *, id: str | None = None, amount: int | None = None, receipt: bool = False
    ) -> Call[Standing]:
        """Pays a hold, named by its ref or by this party's id. With `amount`, it pays that and frees the rest."""
        return self._connection.call("post", ref=ref, id=id, amount=amount, receipt=receipt)

    @Method
    def void(self, ref: str | None = None, *, id: str | None = None, receipt: bool = False) -> Call[Standing]:
        """Frees a hold or calls off an offer, named by its ref or by this party's id."""
        return self._connection.call("void", ref=ref, id=id, receipt=receipt)

    @Method
    def account(self, name: str, *, receipt: bool = False) -> Call[Account]:
        """Reads an account, with its balance."""
        return self._connection.call("account", name=name, receipt=receipt)

    @Method
    def payee(self, name: str) -> Call[Payee]:
        """Reads what anybody may know of an account, such as its owner and its state."""
        return self._connection.call("payee", name=name)

    @Method
    def asset(self, name: str) -> Call[Asset]:
        """Reads what is registered of an asset."""
        return self._connection.call("asset", name=name)

    @Method
    def transfer_by_id(self, id: str, *, receipt: bool = False) -> Call[Found]:
        """Looks up one of this party's own transfers."""
        return self._connection.call("transfer_by_id", id=id, receipt=receipt)

    @Method
    def transfer_by_ref(self, ref: str, *, receipt: bool = False) -> Call[Details]:
        """Looks up any transfer that this party has a part in. Its receipt proves the sender and the assets too."""
        return self._connection.call("transfer_by_ref", ref=ref, receipt=receipt)

    @Method
    def history(self, name: str, *, start: str | None = None, limit: int = 100) -> Call[HistoryPage]:
        """A page of an account's posted transfers, newest first. `start` is the `next` of the page before."""
        return self._connection.call("history", name=name, start=start, limit=limit)

    @Method
    def statement(
        self,
        name: str,
        *,
        after: datetime | None = None,
        until: datetime | None = None,
        after_height: int | None = None,
        until_height: int | None = None,
        start: str | None = None,
        limit: int = 100,
    ) -> Call[StatementPage]:
        """A page of those posted after one moment, up to and including another, oldest first."""
        return self._connection.call(
            "statement",
            name=name,
            after=_time("after", after),
            until=_time("until", until),
            after_height=after_height,
            until_height=until_height,
            start=start,
            limit=limit,
        )

    @Method
    def accounts(
        self,
        prefix: str = "",
        *,
        at: datetime | None = None,
        height: int | None = None,
        start: str | None = None,
        limit: int = 100,
    ) -> Call[AccountPage]:
        """A page of the accounts that this party may see, by name, with their balances now or at a moment."""
        return self._connection.call(
            "accounts", prefix=prefix, at=_time("at", at), height=height, start=start, limit=limit
        )

    @Method
    def events(self, start: int = 1, *, party: str | None = None, limit: int = 1000) -> Call[list[Event]]:
        """A page of this party's ledger events, from this number on. There are more until it gives none."""
        return self._connection.call("events", start=start, party=party, limit=limit)

    @Method
    def put(
        self, key: Data, value: Data, *, idempotency_key: Data | None = None, receipt: bool = False
    ) -> Call[Reply[None]]:
        """Sets a key. A str stands for its UTF-8."""
        return self._connection.call("put", key=key, value=value, idempotency_key=idempotency_key, receipt=receipt)

    @Method
    def get(self, key: Data) -> Call[bytes | None]:
        """Reads a key. It sees every write that finished before it began."""
        return self._connection.call("get", key=key)

    @Method
    def delete(self, key: Data, *, idempotency_key: Data | None = None, receipt: bool = False) -> Call[Reply[bool]]:
        """Its `result` is whether the key existed."""
        return self._connection.call("delete", key=key, idempotency_key=idempotency_key, receipt=receipt)

    @Method
    def add(
        self, key: Data, amount: int, *, idempotency_key: Data | None = None, receipt: bool = False
    ) -> Call[Reply[int]]:
        """Adds to a decimal integer of 64 bits, which starts at 0. Its `result` is the sum."""
        return self._connection.call("add", key=key, amount=amount, idempotency_key=idempotency_key, receipt=receipt)

    @Method
    def compare_and_set(
        self,
        key: Data,
        expected: Data | None,
        value: Data,
        *,
        idempotency_key: Data | None = None,
        receipt: bool = False,
    ) -> Call[Reply[bool]]:
        """Sets a key only if it holds `expected`, or is absent if that is None. Its `result` is whether it did."""
        return self._connection.call(
            "compare_and_set", key=key, expected=expected, value=value, idempotency_key=idempotency_key, receipt=receipt
        )

    @Method
    def scan(self, prefix: Data = b"", *, start: Data | None = None, limit: int = 100) -> Call[ScanPage]:
        """A page of the keys that start with `prefix`, in order, with their values."""
        return self._connection.call("scan", prefix=prefix, start=start, limit=limit)

    @Method
    def append(
        self, record: Data, *, idempotency_key: Data | None = None, receipt: bool = False
    ) -> Call[Reply[int | None]]:
        """Adds a record to the log. Its `result` is the record's number, or None if the idempotency key is a repeat."""
        return self._connection.call("append", record=record, idempotency_key=idempotency_key, receipt=receipt)

    @Method
    def record(self, number: int) -> Call[Record]:
        """Reads one of this party's records, while its block is kept."""
        return self._connection.call("record", number=number)

    @Method
    def call(
        self, application: str | int, operation: Data, *, idempotency_key: Data | None = None, receipt: bool = False
    ) -> Call[Reply[bytes]]:
        """Runs an operation of a module, by its name, or of any application, by its id."""
        return self._connection.call(
            "call", application=application, operation=operation, idempotency_key=idempotency_key, receipt=receipt
        )

    @Method
    def read(self, application: str | int, operation: Data) -> Call[bytes]:
        """The same, for one that changes nothing. It needs no block, and is refused if it writes."""
        return self._connection.call("read", application=application, operation=operation)

    @Method
    def raw_events(self, application: str | int, start: int = 1) -> Call[list[RawEvent]]:
        """A page of what a module or an application has told this party. There are more until it gives none."""
        return self._connection.call("raw_events", application=application, start=start)

    @Method
    def modules(self) -> Call[list[Module]]:
        """Every module that has been deployed."""
        return self._connection.call("modules")

    @Method
    def set_rule(
        self, asset: str, module: str | None, *, idempotency_key: Data | None = None, receipt: bool = False
    ) -> Call[Reply[None]]:
        """As its issuer, names the module that must approve each transfer of an asset, or none."""
        return self._connection.call(
            "set_rule", asset=asset, module=module, idempotency_key=idempotency_key, receipt=receipt
        )

    @Method
    def party(self) -> Call[str]:
        """The party that this key acts for."""
        return self._connection.call("party")

    @Method
    def lookup(self, request: str) -> Call[Fate]:
        """Finds out what became of the `request` of a result or an exception."""
        return self._connection.call("lookup", request=request)

    @Method
    def receipt(self, request: str) -> Call[Receipt]:
        """Gets a receipt later, while its block is kept. It never shows another operation than the one named."""
        return self._connection.call("receipt", request=request)
