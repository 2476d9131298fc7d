"""Nothing that a caller sends is ignored or guessed at: what a route does not take is refused, by name."""

import pytest

from api import fresh, problem

JSON = {"Content-Type": "application/json"}


def refusal(response, status):
    assert problem(response) == (status, "bad_request")
    return response.json()["error"]


def operations(gateway):
    """Each route's method, a path that reaches it, and whether it describes a body."""
    for path, methods in gateway.ok("GET", "/openapi.json")["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path.format(key="1", name="1", id="1"), "requestBody" in operation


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
    routes = [(method, path) for method, path, has_body in operations(gateway) if has_body and path != "/v1/verify"]
    assert len(routes) >= 7
    for method, path in routes:
        assert "expected an object" in refusal(gateway.send(method, path, ["1"]), 422), path
        assert "unknown field `surplus`" in refusal(gateway.send(method, path, {"surplus": 1}), 422), path
