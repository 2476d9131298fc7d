"""What is sent to a cluster, and what comes back.

Amounts are in an asset's smallest unit. Times are milliseconds since the Unix epoch. Parties, keys, refs and request
ids are hexadecimal. The native module builds these by position, so it depends on the order of their fields.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from .receipts import Receipt

T_co = TypeVar("T_co", covariant=True)


class Status(StrEnum):
    """Where a transfer stands. Money has moved only if it is POSTED."""

    POSTED = auto()
    HELD = auto()
    OFFERED = auto()
    VOIDED = auto()
    EXPIRED = auto()


class AccountState(StrEnum):
    OPEN = auto()
    FROZEN = auto()
    CLOSED = auto()


class EventKind(StrEnum):
    """The first five concern an account, and the rest a transfer. Only POSTED moves money."""

    OPENED = auto()
    CARRIED_OVER = auto()
    FROZEN = auto()
    UNFROZEN = auto()
    CLOSED = auto()
    POSTED = auto()
    HELD = auto()
    OFFERED = auto()
    ACCEPTED = auto()
    VOIDED = auto()
    EXPIRED = auto()


class OutcomeStatus(StrEnum):
    DONE = auto()
    VALUE = auto()
    REFUSED = auto()
    NOT_RUN = auto()
    FORGOTTEN = auto()


class FateKind(StrEnum):
    RAN = auto()
    MAY_STILL_RUN = auto()
    NEVER_RUNS = auto()
    TOO_OLD = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Leg:
    from_: str
    to: str
    amount: int


@dataclass(frozen=True, slots=True)
class Reversal:
    """What to pay back: by default, all that the transfer `ref` paid this party. Legs are counted from 1."""

    ref: str
    leg: int | None = None
    amount: int | None = None


@dataclass(frozen=True, slots=True)
class Transfer:
    """Legs that move in order, all or none. It has at most one of `hold_ms`, `offer_ms` and `reverses`."""

    id: str
    legs: Sequence[Leg] = ()
    memo: str = ""
    hold_ms: int | None = None
    settler: str | None = None
    offer_ms: int | None = None
    reverses: Reversal | None = None
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Standing:
    """A transfer's status, and the block that gave it. Only a hold that was posted in part has `posted_amount`."""

    ref: str
    status: Status
    height: int
    time: int
    posted_amount: int | None
    request: str
    receipt: Receipt | None


@dataclass(frozen=True, slots=True)
class Found:
    """A transfer as it was sent, and where it stands now."""

    ref: str
    transfer: Transfer
    status: Status
    height: int
    time: int
    posted_amount: int | None
    receipt: Receipt | None


@dataclass(frozen=True, slots=True)
class Details(Found):
    """A transfer as this party may see it. `assets` and `reversed` have an item for each leg."""

    sender: str
    assets: tuple[str, ...]
    reversed: tuple[int, ...]
    expiry: int | None
    awaiting: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Account:
    """`balance` includes what is `held`."""

    asset: str
    owner: str
    overdraft: bool
    balance: int
    held: int
    receipt: Receipt | None


@dataclass(frozen=True, slots=True)
class Payee:
    asset: str
    owner: str
    state: AccountState
    scale: int | None


@dataclass(frozen=True, slots=True)
class Asset:
    """The first three are None unless it is registered. Only its issuer and auditors see `issued`."""

    scale: int | None
    issuer: str | None
    cap: int | None
    issued: int | None
    rule: str | None


@dataclass(frozen=True, slots=True)
class ListedAccount:
    name: str
    asset: str
    owner: str
    overdraft: bool
    balance: int
    state: AccountState
    metadata: Mapping[str, str] = field(hash=False)


@dataclass(frozen=True, slots=True)
class AccountPage:
    accounts: tuple[ListedAccount, ...]
    next: str | None
    of_all_parties: bool


@dataclass(frozen=True, slots=True)
class Entry:
    """A posted transfer, with the legs that touch one account, the amounts paid, and its balance afterwards."""

    ref: str
    sender: str
    transfer: Transfer
    height: int
    time: int
    balance: int


@dataclass(frozen=True, slots=True)
class HistoryPage:
    entries: tuple[Entry, ...]
    next: str | None


@dataclass(frozen=True, slots=True)
class StatementPage:
    """`opening` is the balance when the period began."""

    asset: str
    opening: int
    entries: tuple[Entry, ...]
    next: str | None


@dataclass(frozen=True, slots=True)
class Event:
    """It has either `account`, or `ref`, `sender` and `transfer`. `by` is the party that accepted an offer."""

    number: int
    height: int
    time: int
    kind: EventKind
    account: str | None
    ref: str | None
    sender: str | None
    transfer: Transfer | None
    by: str | None


@dataclass(frozen=True, slots=True)
class Reply(Generic[T_co]):
    """The result of a write, and the block in which it ran."""

    result: T_co
    height: int
    request: str
    receipt: Receipt | None

    def __bool__(self) -> bool:
        """Or `if client.compare_and_set(...)` would take a failure for a success."""
        return self.result is not False


@dataclass(frozen=True, slots=True)
class ScanPage:
    entries: tuple[tuple[bytes, bytes], ...]
    next: bytes | None


@dataclass(frozen=True, slots=True)
class Record:
    number: int
    height: int
    request: str
    record: bytes


@dataclass(frozen=True, slots=True)
class Module:
    """`digest` is the SHA-256 of its file, or None while it is disabled. `party` owns its accounts."""

    name: str
    digest: str | None
    since: int
    party: str


@dataclass(frozen=True, slots=True)
class RawEvent:
    number: int
    height: int
    time: int
    data: bytes


@dataclass(frozen=True, slots=True)
class Outcome:
    """One operation's result: its encoded `value`, or the `code` and `reason` of its refusal."""

    status: OutcomeStatus
    value: bytes | None
    code: str | None
    reason: str | None

    @property
    def ran(self) -> bool:
        return self.status not in (OutcomeStatus.REFUSED, OutcomeStatus.NOT_RUN)


@dataclass(frozen=True, slots=True)
class Fate:
    """What became of a request. A request that ran may have been refused, so go by `ran`."""

    fate: FateKind
    height: int | None
    results: tuple[Outcome, ...]

    @property
    def ran(self) -> bool | None:
        """As on an exception. It is also None for a whole request of which only some operations ran."""
        if self.fate is FateKind.NEVER_RUNS:
            return False
        answers = {result.ran for result in self.results}
        return answers.pop() if len(answers) == 1 else None
