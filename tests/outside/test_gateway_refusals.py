"""Each refusal and each malformed request gets its own JSON error, and changes nothing."""

import pytest

from api import fresh, problem, transfer

MIB = 1 << 20
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def accounts(shared, gateway):
    return {
        "payer": shared.funded_account(100),
        "payee": gateway.open_account(),
        "dollars": gateway.open_account("USD"),
        "foreign": shared.funded_account(100, key=shared.admin_key),
    }


def books(gateway, accounts):
    routes = [f"/v1/accounts/{name}{part}" for name in accounts.values() for part in ("", "/history")]
    return [gateway.result("GET", route) for route in routes]


@pytest.mark.parametrize(
    ("payer", "payee", "amount", "status", "code"),
    [
        ("payer", "payee", "100", 422, "overdraft"),
        ("payer", "nobody", "1", 404, "unknown_account"),
        ("payer", "dollars", "1", 422, "mixed_assets"),
        ("payer", "payer", "1", 422, "same_account"),
        ("payer", "payee", "0", 422, "zero_amount"),
        ("payer", "payee", "-1", 422, "negative_amount"),
        ("payer", "payee", "1.5", 422, "fractional_amount"),
        ("payer", "payee", 1.5, 422, "fractional_amount"),
        ("payer", "payee", 1.0, 422, "fractional_amount"),
        ("payer", "payee", " 1", 422, "invalid"),
        ("payer", "payee", "+1", 422, "invalid"),
        ("payer", "payee", str(2**127), 422, "overflow"),
        ("foreign", "payee", "1", 403, "not_owner"),
    ],
)
def test_a_refused_leg_undoes_the_whole_transfer(gateway, accounts, payer, payee, amount, status, code):
    before, body = books(gateway, accounts), transfer(accounts["payer"], accounts["payee"], "1")
    body["legs"].append({"from": accounts[payer], "to": accounts.get(payee, payee), "amount": amount})
    assert problem(gateway.send("POST", "/v1/transfers", body)) == (status, code)
    assert books(gateway, accounts) == before
    assert problem(gateway.send("GET", f"/v1/transfers/{body['id']}")) == (404, "unknown_transfer")


def test_a_misspelt_parameter_is_named_and_runs_nothing(gateway):
    route = f"/v1/kv/{fresh('key')}"
    answer = gateway.send("PUT", f"{route}?reciept=true", {"value": "v"})
    assert problem(answer) == (400, "bad_request")
    assert "reciept" in answer.json()["error"]
    assert problem(gateway.send("GET", route)) == (404, "unknown_key")


def test_an_owner_that_has_lost_the_right_to_write_cannot_pay(shared, gateway, accounts):
    key = shared.new_key("--write", "ledger")
    own, limited = shared.funded_account(100, key=key), shared.gateway(key=key)
    shared.admin("admin", "revoke", shared.public_key(key), "--write", "ledger")
    body = transfer(own, accounts["payee"], "1")
    assert problem(limited.send("POST", "/v1/transfers", body)) == (403, "permission_denied")
    assert problem(limited.send("GET", "/v1/kv/any")) == (403, "permission_denied")
    assert limited.balance(own) == "100"


def test_only_an_admin_opens_an_issuer_and_a_name_is_opened_once(gateway, accounts):
    issuer = {"name": fresh("bank"), "asset": "EUR", "overdraft": True}
    assert problem(gateway.send("POST", "/v1/accounts", issuer)) == (403, "permission_denied")
    assert problem(gateway.send("GET", f"/v1/accounts/{issuer['name']}")) == (404, "unknown_account")
    again = {"name": accounts["payer"], "asset": "USD"}
    assert problem(gateway.send("POST", "/v1/accounts", again)) == (409, "account_exists")


def test_a_refusal_has_a_receipt(gateway, accounts):
    refusal = gateway.send("POST", "/v1/transfers?receipt=true", transfer(accounts["payer"], accounts["payee"], "101"))
    assert problem(refusal) == (422, "overdraft")
    verdict = gateway.ok("POST", "/v1/verify", refusal.json()["receipt"])
    assert verdict["operations"][0]["result"]["code"] == "overdraft"


MALFORMED = {
    "cut short": (b'{"value": "a', JSON, 400, "bad_request"),
    "empty": (b"", JSON, 400, "bad_request"),
    "not UTF-8": (b'{"value": "\xff"}', JSON, 400, "bad_request"),
    "nested deeply": (b'{"value": ' + b"[" * 100_000, JSON, 422, "bad_request"),
    "missing field": (b"{}", JSON, 422, "bad_request"),
    "unknown field": (b'{"value": "a", "valeu": "b"}', JSON, 422, "bad_request"),
    "odd hexadecimal": (b'{"value": {"hex": "f"}}', JSON, 422, "bad_request"),
    "a form": (b'{"value": "a"}', {"Content-Type": "application/x-www-form-urlencoded"}, 415, "bad_request"),
    "long idempotency key": (b'{"value": "a"}', {**JSON, "Idempotency-Key": "k" * 257}, 400, "bad_request"),
    "too large for a request": (b'{"value": "' + b"a" * 3 * MIB + b'"}', JSON, 413, "too_large"),
    "too large for a body": (b'{"value": "a"}'.ljust(4 * MIB + 1), JSON, 413, "too_large"),
}


@pytest.mark.parametrize("flaw", MALFORMED)
def test_a_malformed_write_is_a_json_error(gateway, flaw):
    route, (data, headers, status, code) = f"/v1/kv/{fresh('key')}", MALFORMED[flaw]
    assert problem(gateway.send("PUT", route, data=data, headers=headers)) == (status, code)
    assert problem(gateway.send("GET", route)) == (404, "unknown_key")


def test_a_body_of_exactly_the_limit_is_read(gateway):
    data = b'{"value": "a"}'.ljust(4 * MIB)
    assert gateway.result("PUT", f"/v1/kv/{fresh('key')}", data=data, headers=JSON) == {}


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "/v1/nothing", 404, "no_such_route"),
        ("DELETE", "/v1/transfers", 405, "no_such_route"),
        ("GET", "/v1/kv?limit=many", 400, "bad_request"),
        ("GET", "/v1/requests/17", 400, "bad_request"),
        ("POST", "/v1/verify", 422, "invalid_receipt"),
    ],
)
def test_a_wrong_route_or_parameter_is_a_json_error(gateway, method, path, status, code):
    assert problem(gateway.send(method, path)) == (status, code)
