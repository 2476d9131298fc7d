"""A client for Quorate, which checks the replicas' signatures itself. Start with `Client` or `AsyncClient`."""

from ._native import ref_of
from .client import Client, AsyncClient
from .errors import QuorateError, OutcomeUnknownError, ResultLostError, NotRunError, RefusedError, UnavailableError, AccessError, ConfigError, ClosedError, NoReceiptError, InvalidReceiptError
from .receipts import Payment, Unpaid, Settlement, Refusal, Balance, KeyValue, OtherOperation, Receipt, Cluster, ProvenOperation
from .streams import EventStream, AsyncEventStream
from .values import Status, AccountState, EventKind, OutcomeStatus, FateKind, Leg, Reversal, Transfer, Standing, Found, Details, Account, Payee, Asset, ListedAccount, AccountPage, Entry, HistoryPage, StatementPage, Event, Reply, ScanPage, Record, RawEvent, Outcome, Fate

__all__ = ['AccessError', 'Account', 'AccountPage', 'AccountState', 'Asset', 'AsyncClient', 'AsyncEventStream', 'Balance', 'Client', 'ClosedError', 'Cluster', 'ConfigError', 'Details', 'Entry', 'Event', 'EventKind', 'EventStream', 'Fate', 'FateKind', 'Found', 'HistoryPage', 'InvalidReceiptError', 'KeyValue', 'Leg', 'ListedAccount', 'NoReceiptError', 'NotRunError', 'OtherOperation', 'Outcome', 'OutcomeStatus', 'OutcomeUnknownError', 'Payee', 'Payment', 'ProvenOperation', 'QuorateError', 'RawEvent', 'Receipt', 'Record', 'Refusal', 'RefusedError', 'Reply', 'ResultLostError', 'Reversal', 'ScanPage', 'Settlement', 'Standing', 'StatementPage', 'Status', 'Transfer', 'UnavailableError', 'Unpaid', 'ref_of']
