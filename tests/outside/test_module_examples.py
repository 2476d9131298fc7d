"""The escrow, the auction and the daily limit, with honest and hostile callers."""

import hashlib
import json
import time

import pytest

from api import PATIENCE, fresh
from guests import I128_MAX, events, example, party, play, probe, run_steps
from lab import Lab, eventually, succeeds

DEAL = """
    :as seller
    :open shop EUR 0
    :as buyer
    :open cash EUR 1000
    :hold h cash vault 300
    open h shop {arbiter} 3600 => 1
    :balance cash => 700
"""


def escrow(script):
    return play(example("escrow"), DEAL + script, argument="vault EUR")


def next_version(module, folder):
    """The same code with another digest: it ends with an empty custom section."""
    file = folder / f"{fresh('version')}.wasm"
    file.write_bytes(module.read_bytes() + bytes([0, len(file.name) + 1, len(file.name)]) + file.name.encode())
    return file


def balances(**accounts):
    return "".join(f":balance {name} => {amount}\n" for name, amount in accounts.items())


@pytest.mark.parametrize(
    ("ending", "how", "paid"),
    [
        ("release 1", "released", 300),
        (":as seller\nrefund 1", "refunded", 0),
        (":as arbiter\nrule 1 120", "ruled", 120),
        (":as arbiter\nrule 1 300", "ruled", 300),
        (":wait 61m", "expired", 0),
    ],
)
def test_a_deal_ends_once(ending, how, paid):
    end = f"deal 1 {how}: {paid} to the seller, {300 - paid} to the buyer"
    outcomes = escrow(f"""
        :as buyer
        :hold other cash vault 700
        open other shop {{arbiter}} 86400 => 2
        {ending}
        :as buyer
        release 1 => refused deal_closed
        :as seller
        refund 1 => refused deal_closed
        :wait 2h
        show 1 => {end}
        {balances(shop=paid, cash=300 - paid, vault=700)}
    """)
    told = [who for who, what in events(outcomes) if what == end]
    assert sorted(told) == ["arbiter", "buyer", "seller"]


def test_each_party_to_a_deal_has_only_its_own_powers():
    escrow(f"""
        refund 1 => refused not_seller
        rule 1 0 => refused not_arbiter
        :as seller
        release 1 => refused not_buyer
        rule 1 300 => refused not_arbiter
        :as arbiter
        release 1 => refused not_buyer
        rule 1 301 => refused invalid
        rule 1 -1 => refused invalid
        rule 1 {2**127} => refused invalid
        :as stranger
        :open loot EUR 0
        show 1 => refused unknown_deal
        release 1 => refused unknown_deal
        refund 1 => refused unknown_deal
        rule 1 1 => refused unknown_deal
        withdraw loot 1 => refused not_owed
        withdraw loot -1 => refused invalid
        release => refused unknown_operation
        :wait 59m
        {balances(vault=300)}
    """)


def test_a_deal_needs_a_fresh_hold_and_three_parties():
    escrow(f"""
        open h shop {{arbiter}} 60 => refused hold_closed
        :hold aside cash shop 5
        open aside shop {{arbiter}} 60 => refused unknown_transfer
        :hold i cash vault 100
        open i nowhere {{arbiter}} 60 => refused unknown_account
        open i cash {{arbiter}} 60 => refused invalid
        open i vault {{arbiter}} 60 => refused invalid
        open i shop {{buyer}} 60 => refused invalid
        open i shop {{seller}} 60 => refused invalid
        open i shop {"0" * 64} 60 => refused invalid
        open i shop {"é" * 32} 60 => refused invalid
        open i shop {{arbiter}} 0 => refused invalid
        open i shop {{arbiter}} {2**64 - 1} => refused invalid
        :as stranger
        open i shop {{arbiter}} 60 => refused unknown_transfer
        :as buyer
        open i shop {{arbiter}} 60 => 2
        {balances(vault=400)}
    """)


def test_a_seller_whose_account_has_another_asset_is_owed_the_money():
    escrow(f"""
        :as seller
        :open dollars USD 0
        :as buyer
        :hold i cash vault 100
        open i dollars {{arbiter}} 60 => 2
        release 2
        :as seller
        owed => 100
        withdraw dollars 100 => refused mixed_assets
        withdraw cash 100 => refused not_owner
        withdraw shop 101 => refused not_owed
        withdraw shop 60
        withdraw shop 40
        withdraw shop 1 => refused not_owed
        {balances(shop=100, vault=300)}
    """)


def test_a_hold_to_another_account_of_the_module_funds_no_deal():
    script = f"""
        open old USD
        :deploy {example("escrow")} vault EUR
        {DEAL}
        :open dollars USD 300
        :hold i dollars old 300
        open i shop {{arbiter}} 60 => refused wrong_account
        {balances(dollars=300, old=0)}
    """
    play(probe("c"), script)


def test_an_upgrade_keeps_the_deals_and_their_account(tmp_path):
    assert run_steps(example("escrow"))[0]["code"] == "invalid"
    escrow(f"""
        :deploy {next_version(example("escrow"), tmp_path)} elsewhere USD => refused invalid
        :deploy {next_version(example("escrow"), tmp_path)}
        release 1
        {balances(shop=300)}
    """)


def bid(bidder, amount, deposit, auction=1):
    commitment = hashlib.sha256(f"{auction} {party(bidder)} {amount} salt".encode()).hexdigest()
    return f":as {bidder}\n:open {bidder} EUR {deposit}\n:hold h {bidder} vault {deposit}\nbid {auction} {commitment} h"


def auction(script):
    opening = ":as seller\n:open shop EUR 0\nopen shop 10 3600 3600 => 1\n"
    return play(example("auction"), opening + script, argument="vault EUR")


def test_the_first_of_the_highest_bids_wins():
    result = f"auction 1 won by {party('first')} for 70"
    outcomes = auction(f"""
        {bid("low", 20, 500)}
        {bid("first", 70, 100)}
        {bid("second", 70, 70)}
        {bid("silent", 90, 100)}
        reveal 1 90 salt => refused too_early
        :wait 61m
        :as second
        reveal 1 70 salt
        :as first
        reveal 1 70 salt
        reveal 1 70 salt => refused already_revealed
        :as low
        reveal 1 20 salt
        refund 1 => refused too_early
        settle 1 => refused too_early
        :wait 1h
        refund 1 => 500
        refund 1 => refused no_bid
        :as silent
        reveal 1 90 salt => refused too_late
        refund 1 => 90
        settle 1 => {result}
        settle 1 => refused already_settled
        :as first
        refund 1 => 30
        :as second
        refund 1 => 70
        {balances(shop=80, low=500, first=30, second=70, silent=90, vault=0)}
    """)
    assert events(outcomes) == [("seller", result), ("first", result)]


def test_a_bid_cannot_be_copied_changed_or_left_uncovered():
    copied = bid("honest", 50, 50).split()[-2]
    auction(f"""
        open shop 0 60 60 => refused invalid
        open vault 10 60 60 => refused not_owner
        {bid("seller", 50, 50)} => refused own_auction
        {bid("lost", 50, 50, auction=2)} => refused unknown_auction
        {bid("poor", 50, 9)} => refused small_deposit
        {bid("bluffer", I128_MAX, 10)}
        {bid("cheap", 9, 10)}
        {bid("honest", 50, 50)}
        bid 1 {copied} h => refused already_bid
        :as copier
        :open copier EUR 100
        :hold h copier vault 50
        :hold i copier vault 50
        bid 1 {copied} h
        :wait 61m
        bid 1 {copied} i => refused too_late
        reveal 1 50 salt => refused wrong_bid
        :as bluffer
        reveal 1 {I128_MAX} salt => refused invalid_bid
        :as cheap
        reveal 1 9 salt => refused invalid_bid
        :as honest
        reveal 1 49 salt => refused wrong_bid
        :wait 1h
        settle 1 => auction 1 ended with no winner
        {balances(shop=40, vault=80)}
    """)


def test_frozen_accounts_hold_up_no_refund():
    auction(f"""
        {bid("loser", 20, 20)}
        {bid("winner", 30, 40)}
        :wait 61m
        reveal 1 30 salt
        :as loser
        reveal 1 20 salt
        :freeze loser
        :freeze shop
        :wait 1h
        refund 1
        owed => 20
        :as winner
        settle 1
        refund 1 => 10
        :as seller
        owed => 30
        :open spare EUR 0
        withdraw spare 30
        {balances(winner=10, spare=30, vault=20)}
    """)


def test_the_daily_limit_counts_each_party_asset_and_day(tmp_path):
    limit = example("daily-limit")
    assert [run_steps(limit, argument=text)[0]["code"] for text in ("", "-1", "many")] == ["invalid"] * 3
    script = f"""
        :as seller
        :open shop EUR 1000
        :open till USD 0
        :as buyer
        :open cash EUR {2**126}
        :open savings EUR 1000
        :open dollars USD 1000
        :rule EUR
        :rule USD
        :pay cash shop 60
        :pay savings shop 41 => refused rule_refused
        :hold h cash shop 500
        :pay savings shop 40
        :pay cash savings 1 => refused rule_refused
        :pay cash shop {2**125} => refused rule_refused
        :pay dollars till 100
        set-limit 1000 => refused not_admin
        spent EUR => 100
        :as seller
        spent EUR => 0
        :pay shop cash 100
        :as buyer
        :wait 24h
        spent EUR => 0
        :pay cash shop 100
        :deploy {next_version(limit, tmp_path)}
        :pay cash shop 1 => refused rule_refused
        :deploy {next_version(limit, tmp_path)} 101
        :pay cash shop 1
        limit => 101
    """
    play(limit, script, argument="100")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("modules")) as lab:
        yield lab.dev()


class Party:
    def __init__(self, lab, module):
        self.lab, self.module, self.key = lab, module, lab.new_key("--write", f"ledger,{module}")

    def account(self, asset, amount=0):
        name = fresh("account")
        self.does("ledger", "open", name, "--asset", asset)
        if amount:
            self.lab.admin("ledger", "open", f"{name}-mint", "--asset", asset, "--overdraft")
            self.lab.admin("ledger", "transfer", f"{name}-mint", name, amount, "--id", name)
        return name

    def does(self, *words):
        return json.loads(succeeds(self.lab.cli(*words, "--json", key=self.key)))

    def is_refused(self, *words):
        done = self.lab.cli(*words, "--json", key=self.key)
        assert done.returncode == 1, done
        return json.loads(done.stdout)["code"]

    def calls(self, operation, *options):
        return succeeds(self.lab.cli("call", self.module, operation, *options, key=self.key)).strip()


def test_no_kind_of_transfer_bypasses_the_daily_limit(lab):
    eventually("the day will outlast the test", lambda: time.time() % 86_400 < 86_400 - PATIENCE / 2)
    lab.admin("admin", "deploy", "limit", example("daily-limit"), "--argument", 100)
    buyer, seller = Party(lab, "limit"), Party(lab, "limit")
    cash, savings, shop = buyer.account("GBP", 1000), buyer.account("GBP", 1000), seller.account("GBP", 1000)
    # Reserved before there was a rule.
    early = buyer.does("ledger", "hold", cash, shop, 101, "--id", "early", "--for", "1h", "--settler", shop)["ref"]
    lab.admin("admin", "set-rule", "GBP", "limit")
    assert seller.is_refused("ledger", "post", "--ref", early) == "rule_refused"

    legs = ("--leg", savings, shop, 40, "--leg", cash, shop, 21)
    assert buyer.is_refused("ledger", "transfer", cash, shop, 40, *legs, "--id", "legs") == "rule_refused"
    held = buyer.does("ledger", "hold", cash, shop, 40, *legs, "--id", "held", "--for", "1h")["ref"]
    assert buyer.is_refused("ledger", "post", "--ref", held) == "rule_refused"
    buyer.does("ledger", "void", "--ref", held)
    asked = seller.does("ledger", "offer", "--id", "asked", "--for", "1h", "--leg", cash, shop, 40, *legs)["ref"]
    assert buyer.is_refused("ledger", "accept", "--ref", asked) == "rule_refused"
    swap = ("--leg", shop, cash, 1, "--leg", cash, shop, 101)
    offered = buyer.does("ledger", "offer", "--id", "swap", "--for", "1h", *swap)["ref"]
    assert seller.is_refused("ledger", "accept", "--ref", offered) == "rule_refused"
    assert [each.calls("spent GBP", "--read") for each in (buyer, seller)] == ["0", "0"]

    # Only what moves counts, and only once.
    for _ in range(2):
        seller.does("ledger", "post", "--ref", early, "--amount", 60)
        buyer.does("ledger", "transfer", savings, shop, 40, "--id", "plain")
    gift = seller.does("ledger", "transfer", shop, cash, 5, "--id", "gift")["ref"]
    assert [each.calls("spent GBP", "--read") for each in (buyer, seller)] == ["100", "5"]
    assert buyer.is_refused("ledger", "reverse", "--ref", gift, "--id", "back") == "rule_refused"

    assert buyer.is_refused("call", "limit", "set-limit 105") == "not_admin"
    lab.admin("admin", "call", "limit", "set-limit 105")
    buyer.does("ledger", "reverse", "--ref", gift, "--id", "back-again")
    assert seller.does("ledger", "balance", shop)["balance"] == "1100"


def test_the_escrow_refunds_by_its_timer_and_owes_a_closed_account(lab):
    lab.admin("admin", "deploy", "escrow", example("escrow"), "--argument", "vault EUR")
    buyer, seller = Party(lab, "escrow"), Party(lab, "escrow")
    cash, spare, shop = buyer.account("EUR", 300), buyer.account("EUR"), seller.account("EUR")
    buyer.does("ledger", "hold", cash, "vault", 300, "--id", "h", "--for", "1h", "--settler", "vault")
    assert buyer.calls(f"open h {shop} {lab.public_key(lab.client_key)} 1") == "1"
    eventually("the deal expires", lambda: "expired" in succeeds(lab.cli("module", "events", "escrow", key=seller.key)))
    assert buyer.does("ledger", "balance", cash)["balance"] == "300"

    buyer.does("ledger", "hold", cash, "vault", 300, "--id", "i", "--for", "1h", "--settler", "vault")
    assert buyer.calls(f"open i {shop} {lab.public_key(lab.client_key)} 3600") == "2"
    buyer.does("ledger", "close", cash)
    seller.calls("refund 2")
    assert buyer.calls("owed", "--read") == "300"
    buyer.calls(f"withdraw {spare} 300")
    assert buyer.does("ledger", "balance", spare)["balance"] == "300"
