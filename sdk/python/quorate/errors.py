"""Every failure says whether the operation ran."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from .receipts import Receipt


class QuorateError(Exception):
    """A call gave no result.

    `ran` says whether this call changed anything: False, True, or None if that is unknown. `code` names the cause, and
    `request` the operation, if it was sent.
    """

    ran: ClassVar[bool | None] = None

    def __init__(self, message: str, code: str = "", request: str | None = None, receipt: Receipt | None = None):
        super().__init__(message)
        self.code, self.request, self.receipt = code, request, receipt


class OutcomeUnknownError(QuorateError):
    """The write may have run, or may yet. Look up `request`, or repeat it with the same id or idempotency key."""


class ResultLostError(QuorateError):
    """The write ran, but its result is not to be had. Do not send it again."""

    ran = True


class NotRunError(QuorateError):
    """The call changed nothing, and never will."""

    ran = False


class RefusedError(NotRunError):
    """The cluster refused it, with a `code` such as `overdraft`. If a receipt was asked for, `receipt` proves that."""


class UnavailableError(NotRunError):
    """The cluster did not answer in time. It is safe to try again."""


class AccessError(NotRunError):
    """The key may not use the cluster, or may not read that receipt."""


class ConfigError(NotRunError):
    """The cluster file or the key cannot be used."""


class ClosedError(NotRunError):
    """The client has been closed, or was made before a fork."""


class NoReceiptError(NotRunError):
    """There is no receipt or record to give. That does not mean that the operation in question never ran."""


class InvalidReceiptError(NotRunError):
    """The text proves nothing."""
