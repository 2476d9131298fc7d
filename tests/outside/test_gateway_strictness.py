"""Nothing that a caller sends is ignored or guessed at: what a route does not take is refused, by name."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from api import PATIENCE, fresh, problem, transfer

JSON = {"Content-Type": "application/json"}


def refusal(response, status):
    assert problem(response) == (status, "bad_request")
    return response.json()["error"]


def operations(gateway):
    """Each route's method, and a path that reaches it."""
    for path, methods in gateway.ok("GET", "/openapi.json")["paths"].items():
        for method in methods:
            yield method.upper(), path.format(key="1", name="1", id="1", number="1", height="1", reference="0" * 64)


LEG = '{"from": "a", "to": "b", "amount": "1"}'
LOOSE_TRANSFERS = [
    (f'["ID", [{LEG}]]', "expected an object"),
    ('{"id": "ID", "legs": [["a", "b", "1"]]}', "legs[0]: invalid type: sequence, expected an object"),
    (f'{{"id": "ID", "legs": [{LEG}], "hold": 5}}', "unknown field `hold`"),
    (f'{{"id": "ID", "legs": [{LEG}], "legs": []}}', "duplicate field `legs`"),
    ('{"id": "ID", "legs": [{"from": "a", "to": "b", "amount": "1", "asset": "EUR"}]}', "unknown field `asset`"),
    ('{"id": "ID", "legs": [{"from": "a", "to": "b", "amount": "1", "amount": "2"}]}', "duplicate field `amount`"),
    ('{"id": "ID", "legs": [{"from": "a", "to": "b", "amount": [1]}]}', "legs[0].amount"),
    ('{"id": "ID", "legs": [{"from": "a", "to": "b", "amount": null}]}', "legs[0].amount"),
]


@pytest.mark.parametrize(("body", "cause"), LOOSE_TRANSFERS)
def test_a_loose_transfer_is_refused_with_its_cause(gateway, body, cause):
    response = gateway.send("POST", "/v1/transfers", data=body.replace("ID", fresh("loose")), headers=JSON)
    assert cause in refusal(response, 422)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ('{"hex": "ff", "hex": "00"}', "duplicate field `hex`"),
        ('{"hex": "ff", "text": "a"}', "unknown field `text`"),
        ('{"hex": "f"}', "value.hex"),
        ('["ff"]', "expected a string"),
    ],
)
def test_loose_bytes_are_refused_with_their_cause(gateway, value, cause):
    response = gateway.send("PUT", f"/v1/kv/{fresh('key')}", data=f'{{"value": {value}}}', headers=JSON)
    assert cause in refusal(response, 422)


def test_no_route_takes_an_array_or_an_unknown_field(gateway):
    # A receipt's flaws have a code of their own, and a batch is an array.
    routes = [
        (method, path) for method, path in operations(gateway) if not path.startswith(("/v1/verify", "/v1/batch/"))
    ]
    assert len(routes) >= 20
    for method, path in routes:
        assert "expected an object" in refusal(gateway.send(method, path, ["1"]), 422), path
        assert "unknown field `surplus`" in refusal(gateway.send(method, path, {"surplus": 1}), 422), path


def test_no_route_takes_an_unknown_parameter(gateway):
    errors = [refusal(gateway.send(method, f"{path}?surplus=1"), 400) for method, path in operations(gateway)]
    assert len(errors) >= 21
    assert all("surplus" in error for error in errors)


def test_a_hold_is_not_paid_in_full_to_one_who_asks_for_a_part(shared, gateway):
    payer, payee = shared.funded_account(100), gateway.open_account()
    hold = transfer(payer, payee, "30", hold_ms=3_600_000)
    gateway.ok("POST", "/v1/transfers", hold)
    route = f"/v1/transfers/{hold['id']}/post"
    assert "unknown field `amount`" in refusal(gateway.send("POST", route, {"amount": "10"}), 422)
    assert gateway.balance(payee) == "0"
    assert gateway.result("POST", route, {})["status"] == "posted"


@pytest.mark.parametrize(
    ("query", "cause"),
    [("limit=1&limit=2", "duplicate field `limit`"), ("from=a&from_hex=62", "not both"), ("prefix=%ff", "UTF-8")],
)
def test_a_query_that_could_be_misread_is_refused(gateway, query, cause):
    assert cause in refusal(gateway.send("GET", f"/v1/kv?{query}"), 400)


def test_a_prefix_may_hold_the_replacement_character_itself(gateway):
    key = fresh("\ufffd")
    gateway.ok("PUT", f"/v1/kv/{key}", {"value": "a"})
    assert gateway.result("GET", "/v1/kv", params={"prefix": key})["entries"] == [{"key": key, "value": "a"}]


def test_two_idempotency_keys_are_refused(gateway):
    with closing(HTTPConnection(urlsplit(gateway.url).netloc, timeout=PATIENCE)) as connection:
        connection.putrequest("DELETE", f"/v1/kv/{fresh('key')}")
        for key in (fresh("once"), fresh("once")):
            connection.putheader("Idempotency-Key", key)
        connection.putheader("Authorization", gateway.bearer)
        connection.endheaders()
        response = connection.getresponse()
        assert response.status == 400
        assert b"Idempotency-Key is given more than once" in response.read()


def test_the_clusters_own_operations_have_no_route(gateway):
    assert "quorate admin" in refusal(gateway.send("POST", "/v1/applications/0", {"operation": "a"}), 400)
