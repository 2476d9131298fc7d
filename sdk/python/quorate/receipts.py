"""Receipts, and what each of their operations proves. Only a `Payment` proves that legs moved."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from . import _native
from .errors import InvalidReceiptError
from .values import Account, Leg, Outcome, Status, Transfer

_MAX_RECEIPT_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Payment:
    """These legs moved these amounts, in the block `height`. One payment can have many receipts.

    Only a receipt from `transfer_by_ref` proves `ref`, `sender` and `assets`. In any other they are None.
    """

    id: str
    legs: tuple[Leg, ...]
    memo: str
    metadata: Mapping[str, str] = field(hash=False)
    height: int
    time: int
    ref: str | None
    sender: str | None
    assets: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class Unpaid:
    """A hold or an offer that was open, voided or expired. It had paid nothing."""

    status: Status
    transfer: Transfer
    ref: str | None


@dataclass(frozen=True, slots=True)
class Settlement:
    """An accept, a post, a void or a reversal. It names no legs, so it does not prove who was paid."""

    status: Status
    posted_amount: int | None
    ref: str | None
    id: str | None


@dataclass(frozen=True, slots=True)
class Refusal:
    """The operation was refused."""

    code: str
    reason: str
    application: int
    operation: bytes


@dataclass(frozen=True, slots=True)
class Balance:
    name: str
    account: Account


@dataclass(frozen=True, slots=True)
class KeyValue:
    """After the operation, the key held this value, or none."""

    key: bytes
    value: bytes | None


@dataclass(frozen=True, slots=True)
class OtherOperation:
    """Any other, as it was encoded. For the log, which is application 2, `operation` is the record."""

    application: int
    operation: bytes
    result: Outcome


ProvenOperation = Payment | Unpaid | Settlement | Refusal | Balance | KeyValue | OtherOperation


@dataclass(frozen=True, slots=True)
class Receipt:
    """A request that the key `client` signed, and that ran in the block `height`. `text` is what to hand on."""

    request: str
    client: str
    height: int
    operations: tuple[ProvenOperation, ...]
    text: str = field(repr=False)

    @property
    def payments(self) -> tuple[Payment, ...]:
        return tuple(operation for operation in self.operations if isinstance(operation, Payment))


class Cluster:
    """A cluster file. Whoever writes that file chooses whom you trust."""

    def __init__(self, loaded: _native.Cluster) -> None:
        self._loaded = loaded

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Cluster:
        return cls(_native.Cluster(path))

    @property
    def id(self) -> str:
        return self._loaded.id

    def verify_receipt(self, text: str | bytes) -> Receipt:
        """Checks a receipt, with no connection and no key, or raises InvalidReceiptError.

        A valid receipt may prove a refusal, a hold, or a payment to someone else. So read its `payments`.
        """
        if not isinstance(text, str | bytes):
            raise TypeError(f"text: expected a str or bytes, not {type(text).__name__}")
        try:
            data = text.encode() if isinstance(text, str) else text
            if len(data) > _MAX_RECEIPT_BYTES:
                raise InvalidReceiptError("the receipt proves nothing: it exceeds 16 MiB", "invalid_receipt")
            return self._loaded.verify_receipt(data.decode())
        except UnicodeError:
            raise InvalidReceiptError("the receipt proves nothing: it is not UTF-8 text", "invalid_receipt") from None
