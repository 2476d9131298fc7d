"""Calls that share a signed request learn nothing of each other, and can still be looked up and proved."""

import json

import pytest

from api import fresh, problem, transfer
from lab import eventually, succeeds


@pytest.fixture
def accounts(shared, gateway):
    return shared.funded_account(10_000), gateway.open_account()


def is_shared(answer):
    return "." in answer["request"]


def one_that_shared(gateway, make_body):
    """The body and the answer of a transfer that shared its request with others."""

    def attempt():
        bodies = [make_body() for _ in range(20)]
        answers = [answer for _, answer in gateway.at_once([("POST", "/v1/transfers", body) for body in bodies])]
        assert len({answer["request"] for answer in answers}) == len(answers)
        return next((pair for pair in zip(bodies, answers, strict=True) if is_shared(pair[1])), None)

    return eventually("two transfers share a request", attempt)


def proved(gateway, answer):
    """What the receipt that is fetched later proves. It must be of one operation."""
    verdict = gateway.ok("POST", "/v1/verify", gateway.ok("GET", f"/v1/requests/{answer['request']}/receipt"))
    (operation,) = verdict["operations"]
    return verdict["outcome"], operation


def test_a_shared_payment_is_looked_up_and_proved_alone_and_pays_once(shared, gateway, accounts, tmp_path):
    body, answer = one_that_shared(gateway, lambda: transfer(*accounts, "1"))
    balance, fate = gateway.balance(accounts[1]), gateway.ok("GET", f"/v1/requests/{answer['request']}")
    outcome, operation = proved(gateway, answer)
    assert fate == {"fate": "ran", "height": answer["height"], "results": [operation["result"]]}
    assert (outcome, operation["decoded"]["transfer"]["id"]) == ("paid", body["id"])
    assert operation["decoded"]["standing"]["height"] == answer["height"]
    succeeds(shared.cli("request", answer["request"], "--receipt", tmp_path / "receipt"))
    saved = json.loads((tmp_path / "receipt").read_text())
    assert [each["hex"] for each in saved["request"]["operations"]] == [operation["hex"]]
    assert gateway.balance(accounts[1]) == balance


def test_proving_a_shared_refusal_pays_nothing_once_its_cause_is_gone(shared, gateway, accounts):
    rich, payee = accounts
    poor, frozen, late = gateway.open_account(), shared.funded_account(1), fresh("account")
    shared.admin("admin", "freeze", frozen)
    bodies = [transfer(poor, payee, "1"), transfer(frozen, payee, "1"), transfer(rich, late, "1")]
    refusals = gateway.ok("POST", "/v1/batch/transfers", bodies)["results"]
    gateway.ok("POST", "/v1/transfers", transfer(rich, poor, "1"))
    shared.admin("admin", "unfreeze", frozen)
    gateway.ok("POST", "/v1/accounts", {"name": late, "asset": "EUR"})
    for refusal, code in zip(refusals, ("overdraft", "account_frozen", "unknown_account"), strict=True):
        outcome, operation = proved(gateway, refusal)
        assert (is_shared(refusal), outcome, operation["result"]["code"]) == (True, "refused", code)
    assert (gateway.balance(payee), gateway.balance(late)) == ("0", "0")


def test_asking_for_a_receipt_never_sends_a_transfer_that_could_pay(shared, gateway, accounts):
    key = shared.new_key("--read", "ledger")
    party, payee = shared.gateway(key=key), accounts[1]
    own = gateway.open_account(owner=shared.public_key(key))
    gateway.ok("POST", "/v1/transfers", transfer(accounts[0], own, "5"))
    denied = party.ok("POST", "/v1/batch/transfers", [transfer(own, payee, "1") for _ in range(2)])["results"][0]
    assert denied["code"] == "permission_denied"
    shared.admin("admin", "grant", shared.public_key(key), "--write", "ledger")
    assert problem(party.send("GET", f"/v1/requests/{denied['request']}/receipt")) == (409, "shared_request")

    # The main key reads blocks, so it finds this one, which it must not repeat as its own.
    paid = party.ok("POST", "/v1/batch/transfers", [transfer(own, payee, "1") for _ in range(2)])["results"][0]
    assert problem(gateway.send("GET", f"/v1/requests/{paid['request']}/receipt")) == (409, "shared_request")
    assert gateway.balance(payee) == "2"


def test_every_other_write_and_any_call_with_a_receipt_has_a_request_of_its_own(gateway, accounts):
    def calls():
        yield "POST", "/v1/transfers", transfer(*accounts, "1", hold_ms=60_000)
        yield "POST", "/v1/transfers?receipt=true", transfer(*accounts, "1")
        yield "GET", f"/v1/accounts/{accounts[0]}?receipt=true", None
        yield "PUT", f"/v1/kv/{fresh('key')}", {"value": "a"}
        yield "DELETE", f"/v1/kv/{fresh('key')}", None
        yield "POST", "/v1/log", {"record": "a"}
        yield "POST", "/v1/accounts", {"name": fresh("account"), "asset": "EUR"}

    answers = [answer for _, answer in gateway.at_once([call for _ in range(5) for call in calls()])]
    assert not any(map(is_shared, answers))
    assert [proved(gateway, answer)[1]["request"] for answer in answers] == [answer["request"] for answer in answers]


def test_reads_that_share_a_request_get_their_own_values_and_no_receipt_of_the_others(gateway):
    keys = [fresh("key") for _ in range(30)]
    gateway.ok("POST", "/v1/batch/kv", [{"key": key, "value": key} for key in keys])

    def attempt():
        answers = [answer for _, answer in gateway.at_once([("GET", f"/v1/kv/{key}", None) for key in keys])]
        assert [answer["result"]["value"] for answer in answers] == keys
        return next(filter(is_shared, answers), None)

    read = eventually("two reads share a request", attempt)
    # It is in a block only if the replicas were slow to agree on it.
    refusal = problem(gateway.send("GET", f"/v1/requests/{read['request']}/receipt"))
    assert refusal in {(404, "no_receipt"), (409, "shared_request")}


def test_an_item_of_a_batch_is_looked_up_alone_and_only_the_whole_request_shows_the_rest(gateway, accounts):
    entries = [{"key": key, "value": "a"} for key in (fresh("key"), "k" * 5000)]
    put, refused = (item["request"] for item in gateway.ok("POST", "/v1/batch/kv", entries)["results"])
    whole = put.removesuffix(".0")
    assert refused == f"{whole}.1"
    for request, statuses in ((put, ["done"]), (refused, ["refused"]), (whole, ["done", "refused"])):
        assert [result["status"] for result in gateway.ok("GET", f"/v1/requests/{request}")["results"]] == statuses
    assert problem(gateway.send("GET", f"/v1/requests/{put}/receipt")) == (409, "shared_request")
    assert len(gateway.ok("GET", f"/v1/requests/{whole}/receipt")["results"]) == 2
    for part in ("", "/receipt"):
        assert problem(gateway.send("GET", f"/v1/requests/{whole}.2{part}")) == (422, "invalid")
        assert problem(gateway.send("GET", f"/v1/requests/{whole}.first{part}")) == (400, "bad_request")

    paid = gateway.ok("POST", "/v1/batch/transfers", [transfer(*accounts, "1") for _ in range(2)])["results"][0]
    anchored = f"/v1/requests/{paid['request']}/receipt?from_header={paid['height']}"
    assert problem(gateway.send("GET", anchored)) == (409, "shared_request")
