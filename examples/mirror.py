#!/usr/bin/env python3
"""Mirrors one party's part of the ledger into SQLite, exactly once, however often it is killed.

Each page of events is applied in one SQL transaction, with the number of the last. So the database always holds just
the events up to that number. Amounts have 128 bits, so they are stored as text, and added up in Python.
"""

import argparse
import json
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import quorate
from quorate import Event, EventKind, Transfer

POLL_SECONDS = 0.2
LOCK_SECONDS = 60
TABLES = (
    "mirror (cluster TEXT NOT NULL, party TEXT NOT NULL, last_event INTEGER NOT NULL)",
    "accounts (name TEXT PRIMARY KEY, asset TEXT NOT NULL, state TEXT NOT NULL)",
    """balances (
        account TEXT PRIMARY KEY REFERENCES accounts, balance TEXT NOT NULL,
        opening TEXT NOT NULL, opening_height INTEGER NOT NULL
    )""",
    """transfers (
        ref TEXT PRIMARY KEY, sender TEXT NOT NULL, id TEXT NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL,
        height INTEGER NOT NULL, time INTEGER NOT NULL, memo TEXT NOT NULL, metadata TEXT NOT NULL, reverses TEXT
    )""",
    """legs (
        ref TEXT NOT NULL REFERENCES transfers, number INTEGER NOT NULL, from_account TEXT NOT NULL,
        to_account TEXT NOT NULL, amount TEXT NOT NULL, paid TEXT NOT NULL, PRIMARY KEY (ref, number)
    )""",
)
STATES = {EventKind.FROZEN: "frozen", EventKind.UNFROZEN: "open", EventKind.CLOSED: "closed"}


class MirrorError(Exception):
    pass


@dataclass(frozen=True)
class Opening:
    """An account's asset, and its balance at the end of a block."""

    asset: str
    balance: int = 0
    height: int = 0


def opening_of(client: quorate.Client, event: Event) -> Opening | None:
    """What an event that brings a new account leaves unsaid."""
    if event.account is not None and event.kind is EventKind.OPENED:
        return Opening(client.payee(event.account).asset)
    if event.account is not None and event.kind is EventKind.CARRIED_OVER:
        # Its earlier transfers have no events. Some may share this block, so the balance is that at the block's end.
        statement = client.statement(event.account, after_height=event.height, limit=1)
        return Opening(statement.asset, statement.opening, event.height)
    return None


def kind_of(transfer: Transfer) -> str:
    kinds = {"hold": transfer.hold_ms, "offer": transfer.offer_ms, "reversal": transfer.reverses}
    return next((kind for kind, mark in kinds.items() if mark is not None), "transfer")


class Mirror:
    def __init__(self, database: sqlite3.Connection, cluster: str, party: str) -> None:
        self._sql = database.execute
        # Even an empty transaction would wait for every reader.
        if self._is_new():
            with self._transaction():
                # Another copy may have made the tables since.
                if self._is_new():
                    for table in TABLES:
                        self._sql(f"CREATE TABLE {table}")
                    self._sql("INSERT INTO mirror VALUES (?, ?, 0)", (cluster, party))
        its_cluster, its_party = self._sql("SELECT cluster, party FROM mirror").fetchone()
        if its_cluster != cluster:
            raise MirrorError(f"the database mirrors another cluster: {its_cluster}, and not {cluster}")
        if its_party != party:
            raise MirrorError(f"the database mirrors another party: {its_party}, and not {party}")

    def _is_new(self) -> bool:
        return not self._sql("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'mirror'").fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        # It takes the write lock at once, so that another copy cannot apply what this one is about to.
        with self._sql("BEGIN IMMEDIATE").connection:
            yield

    def last_event(self) -> int:
        return int(self._sql("SELECT last_event FROM mirror").fetchone()[0])

    def apply(self, page: list[tuple[Event, Opening | None]]) -> None:
        with self._transaction():
            # Another copy may have got further since the page was fetched.
            last = self.last_event()
            for event, opening in page:
                if event.number > last:
                    self._apply(event, opening)
                    last = event.number
            self._sql("UPDATE mirror SET last_event = ?", (last,))

    def _apply(self, event: Event, opening: Opening | None) -> None:
        if opening:
            balance = str(opening.balance)
            self._sql("INSERT INTO accounts VALUES (?, ?, 'open')", (event.account, opening.asset))
            self._sql("INSERT INTO balances VALUES (?, ?, ?, ?)", (event.account, balance, balance, opening.height))
        elif event.kind in STATES:
            self._sql("UPDATE accounts SET state = ? WHERE name = ?", (STATES[event.kind], event.account))
        # An offer stays open when it is accepted. The last acceptance is followed by a `posted` event.
        elif event.transfer and event.kind is not EventKind.ACCEPTED:
            self._record(event, event.transfer)

    def _record(self, event: Event, transfer: Transfer) -> None:
        standing = (event.kind.value, event.height, event.time)
        notes = (transfer.memo, json.dumps(dict(transfer.metadata)), transfer.reverses and transfer.reverses.ref)
        self._sql(
            """INSERT INTO transfers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET status = excluded.status, height = excluded.height, time = excluded.time""",
            (event.ref, event.sender, transfer.id, kind_of(transfer), *standing, *notes),
        )
        for number, leg in enumerate(transfer.legs, 1):
            # Only `posted` moves money. Its legs have what was paid, which may be less than was held.
            paid = leg.amount if event.kind is EventKind.POSTED else 0
            self._sql(
                "INSERT INTO legs VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET paid = excluded.paid",
                (event.ref, number, leg.from_, leg.to, str(leg.amount), str(paid)),
            )
            if paid:
                self._add(leg.from_, -paid, event.height)
                self._add(leg.to, paid, event.height)

    def _add(self, account: str, amount: int, height: int) -> None:
        """Another party's account has no row, and an opening balance includes all of its own block."""
        query = "SELECT balance FROM balances WHERE account = ? AND opening_height < ?"
        if row := self._sql(query, (account, height)).fetchone():
            self._sql("UPDATE balances SET balance = ? WHERE account = ?", (str(int(row[0]) + amount), account))


def follow(client: quorate.Client, database: sqlite3.Connection, once: bool) -> None:
    mirror = None
    while True:
        try:
            mirror = mirror or Mirror(database, client.cluster.id, client.party())
            if events := client.events(mirror.last_event() + 1):
                mirror.apply([(event, opening_of(client, event)) for event in events])
                continue
            if once:
                return
        except quorate.QuorateError as error:
            is_outage = isinstance(error, quorate.UnavailableError) and not once
            if not is_outage and error.code != "migrating":
                raise
            print(f"Waiting: {error}", file=sys.stderr)
        time.sleep(POLL_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", help="the SQLite file, which is made if it is missing")
    parser.add_argument("--cluster", help="the cluster file; by default QUORATE_CLUSTER")
    parser.add_argument("--key", help="a key of the party; by default QUORATE_KEY")
    parser.add_argument("--once", action="store_true", help="stop when there are no more events")
    options = parser.parse_args()
    try:
        with (
            quorate.Client(options.cluster, options.key) as client,
            closing(sqlite3.connect(options.database, LOCK_SECONDS, isolation_level=None)) as database,
        ):
            follow(client, database, options.once)
    except sqlite3.Error as error:
        sys.exit(f"Error: {options.database}: {error}")
    except (quorate.QuorateError, MirrorError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
