"""A write that is sent again runs once, and one that gets no answer says so."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from api import fresh, problem, transfer
from lab import eventually


@pytest.fixture(scope="module")
def second_gateway(shared):
    return shared.gateway()


@pytest.fixture
def counter():
    return f"/v1/kv/{fresh('counter')}"


def add(gateway, counter, amount, key):
    return gateway.send("POST", f"{counter}/add", {"amount": amount}, headers={"Idempotency-Key": key})


def test_a_repeat_gets_the_first_result_and_another_key_runs_again(gateway, counter):
    first, second = fresh("once"), fresh("once")
    sums = [add(gateway, counter, 5, key).json()["result"]["value"] for key in (first, first, second, first)]
    assert sums == ["5", "5", "10", "5"]
    assert gateway.result("GET", counter) == {"value": "10"}


def test_a_key_reused_with_other_contents_is_a_conflict(gateway, second_gateway, counter):
    key = fresh("once")
    assert add(gateway, counter, 5, key).status_code == 200
    for each in (gateway, second_gateway):
        assert problem(add(each, counter, 6, key)) == (409, "idempotency_key_reused")
    assert gateway.result("GET", counter) == {"value": "5"}


def test_copies_that_race_through_two_gateways_run_once(gateway, second_gateway, counter):
    key = fresh("once")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda each: add(each, counter, 5, key).json(), [gateway, second_gateway] * 4))
    assert [answer.get("result", answer) for answer in answers] == [{"value": "5"}] * 8
    assert gateway.result("GET", counter) == {"value": "5"}


def test_a_transfer_needs_only_its_id(shared, gateway, second_gateway):
    payer, payee = shared.funded_account(100), gateway.open_account()
    body = transfer(payer, payee, "30")
    assert gateway.result("POST", "/v1/transfers", body) == second_gateway.result("POST", "/v1/transfers", body)
    assert problem(gateway.send("POST", "/v1/transfers", {**body, "memo": "other"})) == (409, "id_reused")
    assert gateway.balance(payee) == "30"


def test_without_a_quorum_the_outcome_is_unknown_and_a_retry_settles_it(new_lab, counter):
    lab = new_lab().init()
    for replica in range(4):
        lab.start(replica)
    hasty, patient = lab.gateway("--timeout", "1s"), lab.gateway()
    eventually("it is connected", lambda: hasty.send("POST", "/v1/log", {"record": "hello"}).ok)
    lab.kill(2)
    lab.kill(3)

    lost = add(hasty, counter, 5, "once")
    assert problem(lost) == (504, "outcome_unknown")
    request = lost.json()["request"]
    assert lost.json()["ran"] is None
    assert "outcome unknown" in lost.json()["error"]
    assert request in lost.json()["error"]
    assert problem(hasty.send("GET", counter)) == (504, "no_quorum")

    # The first request of this batch is sent, and the second never is.
    entries = [{"key": f"entry-{number}", "value": ""} for number in range(1026)]
    results = hasty.ok("POST", "/v1/batch/kv", entries)["results"]
    fates = [(item["status"], item["code"], item["ran"], "request" in item) for item in results]
    assert fates == [(504, "outcome_unknown", None, True)] * 1024 + [(503, "not_run", False, False)] * 2
    assert results[7]["request"].endswith(".7")

    lab.start(2)
    lab.start(3)
    assert add(patient, counter, 5, "once").json()["result"] == {"value": "5"}
    assert patient.result("GET", counter) == {"value": "5"}
    assert problem(patient.send("GET", "/v1/kv/entry-1024")) == (404, "unknown_key")
    assert patient.ok("GET", f"/v1/requests/{request}")["fate"] in {"ran", "may_still_run"}
