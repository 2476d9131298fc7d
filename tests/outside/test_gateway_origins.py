"""`--allow-origin` lets one site's pages call the gateway, if they hold the token."""

import pytest

from api import fresh, problem
from lab import fails

SHOP = "https://shop.example"
ALLOWED = "Access-Control-Allow-Origin"


@pytest.fixture(scope="module")
def open_to_shop(shared):
    return shared.gateway("--allow-origin", "HTTPS://Shop.example:443/", "--allow-origin", "http://[::1]:8080")


def sent_by(origin, **more):
    return {"Origin": origin, "Sec-Fetch-Site": "cross-site", **more}


def preflight(gateway, origin):
    asked = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "authorization,idempotency-key"}
    return gateway.send("OPTIONS", "/v1/kv/any", headers=sent_by(origin, Authorization=None, **asked)).headers


@pytest.mark.parametrize("origin", [SHOP, "http://[::1]:8080"])
def test_an_allowed_site_writes_and_reads_answers_and_errors(open_to_shop, origin):
    leave, route = preflight(open_to_shop, origin), f"/v1/kv/{fresh('key')}"
    assert (leave[ALLOWED], "PUT" in leave["Access-Control-Allow-Methods"]) == (origin, True)
    assert {"authorization", "content-type", "idempotency-key"} <= set(leave["Access-Control-Allow-Headers"].split(","))
    assert "Access-Control-Allow-Credentials" not in leave
    answers = [
        open_to_shop.send("GET", route, headers=sent_by(origin)),
        open_to_shop.send("PUT", route, {"value": "a"}, headers=sent_by(origin, Authorization="Bearer wrong")),
        open_to_shop.send("PUT", route, {"value": "a"}, headers=sent_by(origin)),
    ]
    assert [(each.status_code, each.headers[ALLOWED]) for each in answers] == [
        (404, origin),
        (401, origin),
        (200, origin),
    ]


@pytest.mark.parametrize("origin", ["http://shop.example", f"{SHOP}:8443", f"{SHOP}.other.example", "null"])
def test_any_other_site_is_refused_even_with_the_token(open_to_shop, origin):
    response = open_to_shop.send("GET", "/v1/kv", headers=sent_by(origin))
    assert problem(response) == (403, "cross_site")
    assert ALLOWED not in response.headers
    assert ALLOWED not in preflight(open_to_shop, origin)


def test_an_allowed_site_cannot_use_a_password_that_the_browser_has_saved(open_to_shop):
    password = ("anyone", open_to_shop.bearer.removeprefix("Bearer "))
    assert problem(open_to_shop.send("GET", "/v1/kv", headers=sent_by(SHOP), auth=password)) == (403, "cross_site")


def test_no_site_is_allowed_by_default(gateway):
    assert ALLOWED not in preflight(gateway, SHOP)


@pytest.mark.parametrize(
    "origin",
    ["*", "null", "shop.example", "https://*.example", f"{SHOP}/pay", f"{SHOP}:99999", "https://me@shop.example"],
)
def test_it_will_not_start_with_anything_but_one_site(shared, origin):
    assert "one site" in fails(shared.cli("gateway", "--listen", "127.0.0.1:0", "--allow-origin", origin), 2)
