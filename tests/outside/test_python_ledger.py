"""The ledger through the Python package, and what its receipts prove."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from api import fresh
from lab import QUORATE, run, succeeds
from python_package import connect, new_account, quorate

HOUR = timedelta(hours=1)


@pytest.fixture(scope="module")
def alice(shared):
    with connect(shared) as client:
        yield client


@pytest.fixture(scope="module")
def bob(shared):
    with connect(shared, shared.new_key("--write", "ledger")) as client:
        yield client


@pytest.fixture
def accounts(shared, alice, bob):
    """Alice's, which has 100, and Bob's."""
    return new_account(shared, alice, 100), new_account(shared, bob)


def test_a_transfer_moves_money_once_and_can_be_found(shared, alice, bob, accounts):
    id, notes = fresh("invoice"), {"memo": "två stolar", "metadata": {"order": "17"}}
    paid, again = (alice.transfer(*accounts, 30, id=id, **notes) for _ in range(2))
    assert (paid.status, paid.ref) == (quorate.Status.POSTED, quorate.ref_of(alice.party(), id))
    assert (again.ref, again.height, again.time) == (paid.ref, paid.height, paid.time)
    assert abs(paid.time / 1000 - time.time()) < 600
    assert alice.account(accounts[0]) == quorate.Account("EUR", alice.party(), False, 70, 0, None)
    assert alice.payee(accounts[1]) == quorate.Payee("EUR", bob.party(), "open", None)

    sent = quorate.Transfer(id, (quorate.Leg(*accounts, 30),), **notes)
    found = (paid.ref, sent, "posted", paid.height, paid.time, None, None)
    assert alice.transfer_by_id(id) == quorate.Found(*found)
    assert bob.transfer_by_ref(paid.ref) == quorate.Details(*found, alice.party(), ("EUR",), (0,), None, ())
    shown = json.loads(succeeds(shared.cli("ledger", "show", "--ref", paid.ref, "--json")))
    assert (shown["ref"], shown["height"], shown["time"]) == (paid.ref, paid.height, paid.time)


def test_a_hold_is_posted_in_part_or_voided(alice, bob, accounts):
    payer, payee = accounts
    own, settled = fresh("hold"), alice.hold(*accounts, 40, id=fresh("hold"), duration=HOUR, settler=payee)
    assert alice.hold(*accounts, 25, id=own, duration=HOUR).status == "held"
    assert alice.account(payer).held == 65
    assert bob.transfer_by_ref(settled.ref).expiry == settled.time + 3_600_000

    posted = bob.post(settled.ref, amount=15)
    assert (posted.ref, posted.status, posted.posted_amount) == (settled.ref, "posted", 15)
    voided = alice.void(id=own)
    assert (voided.ref, voided.status) == (quorate.ref_of(alice.party(), own), "voided")
    assert (alice.account(payer).balance, alice.account(payer).held, bob.account(payee).balance) == (85, 0, 15)


def test_an_offer_moves_when_accepted_and_a_payment_can_be_reversed(shared, alice, bob, accounts):
    (payer, payee), bobs = accounts, new_account(shared, bob, 10)
    offer = alice.offer([quorate.Leg(payer, payee, 50), quorate.Leg(bobs, payer, 7)], id=fresh("swap"), duration=HOUR)
    assert (offer.status, alice.transfer_by_ref(offer.ref).awaiting) == ("offered", (bob.party(),))
    assert bob.accept(offer.ref).status == "posted"
    refund = bob.reverse(offer.ref, id=fresh("refund"), amount=20, leg=1)
    assert bob.transfer_by_ref(refund.ref).transfer.reverses.ref == offer.ref
    assert alice.transfer_by_ref(offer.ref).reversed == (20, 0)
    assert (alice.account(payer).balance, bob.account(payee).balance, bob.account(bobs).balance) == (77, 30, 3)


def test_an_issuer_moves_128_bits_and_freezes_an_account(shared, alice):
    asset, mint, purse, most = fresh("GOLD"), fresh("mint"), fresh("purse"), 2**127 - 1
    with connect(shared, shared.admin_key) as admin:
        admin.register_asset(asset, scale=18, issuer=alice.party(), cap=most)
    alice.open_account(mint, asset, overdraft=True)
    alice.open_account(purse, asset, metadata={"desk": "7"})
    alice.transfer(mint, purse, most - 1, id=mint)
    assert alice.account(mint).balance == 1 - most
    assert alice.asset(asset) == quorate.Asset(18, alice.party(), most, most - 1, None)
    alice.set_account_state(purse, quorate.AccountState.FROZEN)
    listed = quorate.ListedAccount(purse, asset, alice.party(), False, most - 1, "frozen", {"desk": "7"})
    assert alice.accounts(purse).accounts == (listed,)


def test_a_list_runs_in_order_with_a_result_for_each(shared, alice):
    there = new_account(shared, alice, 5), new_account(shared, alice)
    # Each spends what the one before it brought, over more than one request.
    legs = [quorate.Leg(*there, 5), quorate.Leg(*there[::-1], 5)] * 550
    legs.insert(3, quorate.Leg(*there, 1))
    results = alice.submit_many(quorate.Transfer(fresh("turn"), [leg]) for leg in legs)
    refusal = results.pop(3)
    assert (type(refusal), refusal.code) == (quorate.RefusedError, "overdraft")
    assert [result.status for result in results] == ["posted"] * 1100
    assert (alice.lookup(refusal.request).ran, alice.lookup(results[3].request).ran) == (False, True)
    assert [payment.legs for payment in alice.receipt(results[1].request).payments] == [(legs[1],)]
    assert alice.submit_many([]) == []


def test_reports_come_in_pages(alice, accounts):
    payer = accounts[0]
    first, second, third = (alice.transfer(*accounts, amount, id=fresh("page")) for amount in (1, 2, 3))
    newest = alice.history(payer, limit=2)
    oldest = alice.history(payer, start=newest.next)
    assert [entry.balance for entry in newest.entries + oldest.entries] == [94, 97, 99, 100]
    assert (newest.entries[0].ref, newest.entries[0].time, oldest.next) == (third.ref, third.time, None)

    page = alice.statement(payer, after_height=first.height, limit=1)
    rest = alice.statement(payer, after_height=first.height, start=page.next)
    assert (page.opening, [entry.ref for entry in page.entries + rest.entries]) == (99, [second.ref, third.ref])
    assert alice.statement(payer, until=datetime.now(UTC) - HOUR).entries == ()
    assert len(alice.statement(payer, after=datetime.now(UTC) - HOUR).entries) == 4
    assert alice.accounts(payer, height=second.height).accounts[0].balance == 97
    with pytest.raises(quorate.RefusedError) as raised:
        alice.accounts(payer, height=2**60)
    assert raised.value.code == "unknown_block"


def test_only_money_that_moved_is_a_payment(shared, alice, bob, accounts):
    def proved(result):
        receipt = quorate.Cluster.load(shared.file).verify_receipt(result.receipt.text.encode())
        assert receipt == result.receipt
        (operation,) = receipt.operations
        assert receipt.payments == ((operation,) if isinstance(operation, quorate.Payment) else ())
        return operation

    held = alice.hold(*accounts, 40, id=(id := fresh("hold")), duration=HOUR, receipt=True)
    assert (type(proved(held)), proved(held).status) == (quorate.Unpaid, "held")
    posted = alice.post(held.ref, amount=15, receipt=True)
    assert proved(posted) == quorate.Settlement("posted", 15, held.ref, None)
    legs, sender = (quorate.Leg(*accounts, 15),), alice.party()
    payment = quorate.Payment(id, legs, "", {}, posted.height, posted.time, held.ref, sender, ("EUR",))
    assert proved(bob.transfer_by_ref(held.ref, receipt=True)) == payment
    assert proved(alice.hold(*accounts, 40, id=id, duration=HOUR, receipt=True)).legs == legs
    assert proved(alice.account(accounts[0], receipt=True)) == quorate.Balance(accounts[0], alice.account(accounts[0]))
    with pytest.raises(quorate.RefusedError) as raised:
        alice.transfer(*accounts, 1000, id=fresh("too-much"), receipt=True)
    assert (type(proved(raised.value)), proved(raised.value).code) == (quorate.Refusal, "overdraft")


def test_a_receipt_can_be_had_later_by_its_own_party_only(shared, alice, bob, accounts):
    paid = alice.transfer(*accounts, 5, id=fresh("later"))
    receipt = alice.receipt(paid.request)
    assert (receipt.request, receipt.height, receipt.client) == (paid.request, paid.height, alice.party())
    succeeds(run(QUORATE, "verify", "-", "--cluster", shared.file, stdin=None, input=receipt.text))
    with pytest.raises(quorate.AccessError, match="no permission"):
        bob.receipt(paid.request)
    for text in (json.dumps(json.loads(receipt.text) | {"ran_at": 0}), "paid", b"\xff", "\ud800"):
        with pytest.raises(quorate.InvalidReceiptError, match="proves nothing"):
            alice.cluster.verify_receipt(text)
