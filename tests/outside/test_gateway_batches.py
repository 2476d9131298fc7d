"""Many writes in one call: they run in order, and each has its own result."""

import pytest

from api import fresh, problem, transfer

MIB = 1 << 20


def batch(gateway, kind, items, key=None):
    results = gateway.ok("POST", f"/v1/batch/{kind}", items, headers={"Idempotency-Key": key})["results"]
    assert len(results) == len(items)
    return results


def codes(results):
    return [item.get("code", item["status"]) for item in results]


def records(*texts):
    return [{"record": text} for text in texts]


def next_number(gateway):
    return gateway.result("POST", "/v1/log", {"record": "mark"})["number"] + 1


def test_transfers_run_in_order_across_requests_and_a_repeat_moves_nothing(shared, gateway):
    # There is one coin, so each transfer needs the one before it.
    accounts = [shared.funded_account(1), gateway.open_account(), gateway.open_account()]
    relay = [transfer(accounts[step % 3], accounts[(step + 1) % 3], "1") for step in range(1100)]
    results = batch(gateway, "transfers", relay)
    assert [item.get("result", item)["status"] for item in results] == ["posted"] * 1100
    assert len({item["request"] for item in results}) == 1100
    assert results[-1]["result"]["ref"] == gateway.result("GET", f"/v1/transfers/{relay[-1]['id']}")["ref"]
    assert [item["result"] for item in batch(gateway, "transfers", relay)] == [item["result"] for item in results]
    assert [gateway.balance(name) for name in accounts] == ["0", "0", "1"]


def test_a_refused_or_malformed_item_gets_its_own_error_and_stops_no_other(shared, gateway):
    payer, payee = shared.funded_account(100), gateway.open_account()
    first = transfer(payer, payee, "60")
    items = [
        first,
        transfer(payer, payee, "60"),
        transfer(payer, fresh("nobody"), "1"),
        {**first, "memo": "other"},
        transfer(payer, payee, "1.5"),
        transfer(payer, payee, "1", mome="rent"),
        ["id", []],
        transfer(payer, payee, "1", memo="m" * MIB),
        transfer(payer, payee, "40"),
    ]
    results = batch(gateway, "transfers", items)
    assert [(item["status"], item.get("code")) for item in results] == [
        (200, None),
        (422, "overdraft"),
        (404, "unknown_account"),
        (409, "id_reused"),
        (422, "fractional_amount"),
        (422, "bad_request"),
        (422, "bad_request"),
        (413, "too_large"),
        (200, None),
    ]
    assert [item["ran"] for item in results[1:-1]] == [False] * 7
    assert "unknown field `mome`" in results[5]["error"]
    assert gateway.balance(payee) == "100"


def test_accounts_are_opened_and_keys_set_in_order(gateway):
    name, key = fresh("account"), fresh("key")
    accounts = [{"name": name, "asset": "EUR"}, {"name": name, "asset": "USD"}, {"name": name, "owner": "me"}]
    assert codes(batch(gateway, "accounts", accounts)) == [200, "account_exists", "bad_request"]
    assert gateway.result("GET", f"/v1/accounts/{name}")["asset"] == "EUR"
    entries = [{"key": key, "value": "first"}, {"key": "k" * 5000, "value": ""}, {"key": key, "value": {"hex": "ff"}}]
    assert codes(batch(gateway, "kv", entries)) == [200, "invalid", 200]
    assert gateway.result("GET", f"/v1/kv/{key}") == {"value": {"hex": "ff"}}


def test_each_record_gets_the_number_that_reads_it_back(gateway):
    first, texts = next_number(gateway), [fresh("record") for _ in range(1030)]
    results = batch(gateway, "log", [*records(texts[0]), {}, *records(*texts[1:])])
    assert results.pop(1)["code"] == "bad_request"
    assert [item["result"]["number"] for item in results] == list(range(first, first + 1030))
    for place in (0, 1, 1023, 1024, 1029):
        assert gateway.ok("GET", f"/v1/log/{first + place}")["record"] == texts[place]


def test_a_batch_with_an_idempotency_key_runs_once_through_any_gateway(shared, gateway):
    first, key, items = next_number(gateway), fresh("once"), records(*map(str, range(1030)))
    answers = [batch(each, "log", items, key) for each in (gateway, shared.gateway())]
    assert codes(answers[1]) == [200] * 1030
    assert [item["height"] for item in answers[0]] == [item["height"] for item in answers[1]]
    # With one item fewer, every later request has other contents too, and one more would be new.
    other = items[1:] + items
    assert codes(batch(gateway, "log", other, key)) == ["idempotency_key_reused"] * len(other)
    assert next_number(gateway) == first + 1031


def test_cutting_down_an_item_does_not_let_the_others_run_twice_under_one_key(gateway):
    first, key = next_number(gateway), fresh("once")
    assert codes(batch(gateway, "log", records("x" * (MIB + 1), "once"), key)) == ["too_large", 200]
    assert codes(batch(gateway, "log", records("x", "once"), key)) == ["idempotency_key_reused"] * 2
    assert next_number(gateway) == first + 2


def test_a_batch_has_from_none_to_10000_items(gateway):
    key = fresh("key")
    items = [{"key": key, "value": str(number)} for number in range(10_001)]
    refused = gateway.send("POST", "/v1/batch/kv", items)
    assert problem(refused) == (413, "too_large")
    assert "10000 items, not 10001" in refused.json()["error"]
    assert problem(gateway.send("GET", f"/v1/kv/{key}")) == (404, "unknown_key")
    assert batch(gateway, "kv", []) == []
    assert codes(batch(gateway, "kv", items[:-1])) == [200] * 10_000
    assert gateway.result("GET", f"/v1/kv/{key}") == {"value": "9999"}


@pytest.mark.parametrize(
    ("query", "body", "status"),
    [("", '{"record": "a"}', 422), ("", '[{"record": "a"},', 400), ("?receipt=true", "[]", 400)],
)
def test_a_batch_that_is_not_a_whole_array_or_asks_for_a_receipt_is_refused(gateway, query, body, status):
    response = gateway.send("POST", f"/v1/batch/log{query}", data=body, headers={"Content-Type": "application/json"})
    assert problem(response) == (status, "bad_request")
