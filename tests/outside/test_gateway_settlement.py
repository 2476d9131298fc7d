"""Two parties settle with each other, each through a gateway of its own."""

import pytest

from api import fresh, problem, transfer


@pytest.fixture(scope="module")
def banks(shared):
    keys = [shared.new_key("--write", "ledger,log") for _ in range(2)]
    return [(shared.gateway(key=key), shared.funded_account(100, key=key)) for key in keys]


def test_an_offer_a_part_of_a_hold_and_a_refund(banks):
    (north, ours), (south, theirs) = banks
    swap = transfer(ours, theirs, "10", offer_ms=60_000, metadata={"desk": "7"})
    swap["legs"].append({"from": theirs, "to": ours, "amount": "3"})
    offer = f"/v1/refs/{north.result('POST', '/v1/transfers', swap)['ref']}"
    shown = south.result("GET", offer)
    assert (shown["status"], shown["transfer"]["metadata"], len(shown["awaiting"])) == ("offered", {"desk": "7"}, 1)
    assert south.result("POST", f"{offer}/accept")["status"] == "posted"

    card = transfer(ours, theirs, "50", hold_ms=60_000, settler=theirs)
    hold = f"/v1/refs/{north.result('POST', '/v1/transfers', card)['ref']}"
    assert problem(north.send("POST", f"{hold}/void")) == (403, "not_settler")
    assert south.result("POST", f"{hold}/post", {"amount": "20"})["posted_amount"] == "20"
    assert north.result("POST", "/v1/transfers", card)["posted_amount"] == "20"
    south.ok("POST", f"{hold}/reverse", {"id": "back", "amount": "5"})
    assert problem(south.send("POST", f"{hold}/reverse", {"id": "more", "amount": "16"})) == (422, "over_reversed")

    statement = north.result("GET", f"/v1/accounts/{ours}/statement?since=2020-01-01")
    assert [entry["balance"] for entry in statement["entries"]] == ["100", "93", "73", "78"]
    then = north.result("GET", f"/v1/accounts?height={statement['entries'][1]['height']}")["accounts"]
    assert [(account["name"], account["balance"]) for account in then] == [(ours, "93")]
    events = south.result("GET", "/v1/events?from=3")
    kinds = [event["kind"] for event in events["events"]]
    assert kinds == ["offered", "accepted", "posted", "held", "posted", "posted"]
    assert south.result("GET", f"/v1/events?from={events['next']}")["events"] == []


def test_a_closed_account_takes_nothing(banks, gateway, shared):
    (north, _), _ = banks
    name = gateway.open_account()
    assert problem(north.send("PUT", f"/v1/accounts/{name}/state", {"state": "closed"})) == (403, "not_owner")
    gateway.ok("PUT", f"/v1/accounts/{name}/state", {"state": "closed"})
    payment = transfer(shared.funded_account(1), name, "1")
    assert problem(gateway.send("POST", "/v1/transfers", payment)) == (422, "account_closed")


def test_a_record_is_read_back_by_its_number_and_only_by_its_writer(banks):
    (north, _), (south, _) = banks
    record = fresh("record")
    number = north.result("POST", "/v1/log", {"record": record})["number"]
    assert north.ok("GET", f"/v1/log/{number}")["record"] == record
    assert problem(south.send("GET", f"/v1/log/{number}")) == (404, "unknown_record")
