"""examples/mirror.py, which must apply each event exactly once, whenever it is killed."""

import sqlite3
from collections import Counter
from contextlib import closing
from datetime import timedelta

import pytest

from api import PATIENCE, fresh
from lab import ROOT, eventually, fails, run, succeeds
from python_package import connect, new_account, python, quorate, started

HOUR = timedelta(hours=1)
# More than 64 bits.
WEALTH = 10**24


class Books:
    """A new party, and the database that mirrors it."""

    def __init__(self, lab, file):
        self.key, self.file = lab.new_key("--write", "ledger"), file
        self.client = connect(lab, self.key)
        self.accounts = [new_account(lab, self.client, WEALTH) for _ in range(3)]
        self.command = (python(), ROOT / "examples/mirror.py", file, "--cluster", lab.file, "--key", self.key)
        succeeds(run(*self.command, "--once"))
        self.database = sqlite3.connect(file, PATIENCE, isolation_level=None)

    def pay(self, count):
        legs = (quorate.Leg(self.accounts[n % 3], self.accounts[(n + 1) % 3], n + 1) for n in range(count))
        results = self.client.submit_many(quorate.Transfer(fresh("mirrored"), [leg]) for leg in legs)
        assert {result.status for result in results} == {"posted"}

    def one(self, query):
        return self.database.execute(query).fetchall()[0][0]

    def last_event(self):
        return self.one("SELECT last_event FROM mirror")

    def balances(self):
        return {name: int(sum_) for name, sum_ in self.database.execute("SELECT account, balance FROM balances")}

    def assert_it_agrees_with_the_ledger(self):
        assert self.balances() == {name: self.client.account(name).balance for name in self.accounts}
        assert [event.number for event in self.client.events(self.last_event())] == [self.last_event()]


@pytest.fixture
def books(shared, tmp_path):
    books = Books(shared, tmp_path / "ledger.db")
    with books.client, closing(books.database):
        yield books


def test_it_is_exactly_once_however_it_is_killed(books):
    def assert_it_holds_just_the_events_that_it_says():
        # Three of them opened the accounts.
        assert books.one("SELECT count(*) FROM legs") == books.last_event() - 3

    books.pay(1100)
    # A reader keeps it from committing, so it dies with a page half written.
    books.database.execute("BEGIN")
    before = books.last_event()
    journal = books.file.with_name("ledger.db-journal")
    with started(*books.command):
        eventually("it has begun to write", journal.exists)
    books.database.execute("ROLLBACK")
    assert books.last_event() == before
    assert_it_holds_just_the_events_that_it_says()

    # Then two copies race, and die as soon as either has stored anything.
    for _ in range(3):
        legs = books.one("SELECT count(*) FROM legs")
        with started(*books.command) as first, started(*books.command) as second:
            eventually("it stores more", lambda legs=legs: books.one("SELECT count(*) FROM legs") > legs)
            assert (first.poll(), second.poll()) == (None, None)
        assert_it_holds_just_the_events_that_it_says()
        books.pay(600)

    with started(*books.command, "--once") as first, started(*books.command, "--once") as second:
        assert [copy.wait(PATIENCE) for copy in (first, second)] == [0, 0]
    assert books.one("SELECT count(*) FROM transfers") == 3 + 1100 + 3 * 600
    books.assert_it_agrees_with_the_ledger()


def test_it_follows_every_kind_of_transfer(shared, books):
    client, (first, second, _) = books.client, books.accounts
    with started(*books.command), connect(shared) as other:
        foreign, spare = new_account(shared, other, 100), new_account(shared, client)
        books.accounts.append(spare)
        client.set_account_state(spare, "closed")
        client.post(client.hold(first, foreign, 40, id="part", duration=HOUR).ref, amount=15)
        client.void(client.hold(first, second, 5, id="voided", duration=HOUR).ref)
        client.hold(first, second, 6, id="open", duration=HOUR)
        client.hold(first, second, 7, id="expired", duration=timedelta(milliseconds=1))
        swap = other.offer([quorate.Leg(foreign, first, 8), quorate.Leg(second, foreign, 9)], id=first, duration=HOUR)
        client.reverse(client.accept(swap.ref).ref, id="refund", amount=3)
        expected = {("transfer", "posted"): 3, ("offer", "posted"): 1, ("reversal", "posted"): 1}
        expected |= {("hold", status): 1 for status in ("posted", "voided", "held", "expired")}
        query = "SELECT kind, status FROM transfers"
        eventually("it has them all", lambda: Counter(books.database.execute(query)) == expected)
    books.assert_it_agrees_with_the_ledger()
    assert (
        books.one("SELECT paid || ' of ' || amount FROM legs JOIN transfers USING (ref) WHERE id = 'part'")
        == "15 of 40"
    )
    assert books.one("SELECT name FROM accounts WHERE state = 'closed'") == spare


def test_it_refuses_a_database_that_is_not_its_own(shared, books):
    assert "another party" in fails(run(*books.command, "--once", "--key", shared.client_key))
    books.database.execute("UPDATE mirror SET cluster = 'other'")
    assert "another cluster" in fails(run(*books.command, "--once"))
    books.file.write_text("name,balance\n" * 100)
    assert "ledger.db: file is not a database" in fails(run(*books.command, "--once"))
