"""Every key that the command line can use works in a path."""

import json
import os
from urllib.parse import quote

import pytest

from api import fresh, problem
from lab import succeeds

KEYS = [
    b"app/config/db",
    b"/rooted//twice/",
    b"ends/add",
    b"ends/cas",
    b"add",
    b"-",
    b"a b+c?d#e%2F",
    b"\xff\xfe/x",
    b"",
]


def exercise(gateway, path, query=""):
    """Uses each route on one key, which then holds 7."""
    gateway.ok("PUT", path + query, {"value": "1"})
    assert gateway.result("DELETE", path + query) == {"deleted": True}
    assert problem(gateway.send("GET", path + query)) == (404, "unknown_key")
    assert gateway.result("POST", f"{path}/cas{query}", {"value": "5"}) == {"swapped": True}
    assert gateway.result("POST", f"{path}/add{query}", {"amount": 2}) == {"value": "7"}
    assert gateway.result("GET", path + query) == {"value": "7"}


def take(lab, key):
    """Whether the command line finds the key, which it removes."""
    return json.loads(succeeds(lab.cli("kv", "del", os.fsdecode(key), "--json")))["deleted"]


@pytest.mark.parametrize("key", [*KEYS, pytest.param(b"\xff" * 4096, id="longest")], ids=repr)
def test_a_key_is_the_same_with_its_slashes_encoded_or_not(shared, gateway, key):
    exercise(gateway, "/v1/kv/" + quote(key))
    assert gateway.result("GET", "/v1/kv/" + quote(key, safe="")) == {"value": "7"}
    assert gateway.result("GET", f"/v1/kv/{key.hex()}?key_encoding=hex") == {"value": "7"}
    assert take(shared, key)


@pytest.mark.parametrize("key", [b".", b"..", b"a/../b"], ids=repr)
def test_a_key_that_clients_would_rewrite_goes_in_hexadecimal(shared, gateway, key):
    exercise(gateway, f"/v1/kv/{key.hex()}", "?key_encoding=hex")
    assert take(shared, key)


def test_a_scan_takes_a_prefix_that_is_not_utf8(gateway):
    prefix = (fresh("scan").encode() + b"\xff").hex()
    keys = [{"hex": prefix + end} for end in ("00", "01")]
    gateway.ok("POST", "/v1/batch/kv", [{"key": key, "value": ""} for key in keys])
    first = gateway.result("GET", f"/v1/kv?prefix_hex={prefix}&limit=1")
    rest = gateway.result("GET", f"/v1/kv?prefix_hex={prefix}&from_hex={first['next']['hex']}")
    assert [entry["key"] for entry in first["entries"] + rest["entries"]] == keys


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/v1/kv/f?key_encoding=hex", "pairs of hexadecimal digits"),
        ("/v1/kv/ff?key_encoding=base64", "key_encoding"),
        ("/v1/kv?prefix_hex=zz", "prefix_hex is pairs"),
        ("/v1/kv?prefix=a&prefix_hex=61", "not both"),
    ],
)
def test_a_key_that_cannot_be_read_is_refused_with_its_cause(gateway, path, cause):
    response = gateway.send("GET", path)
    assert problem(response) == (400, "bad_request")
    assert cause in response.json()["error"]


def test_a_key_over_the_limit_is_refused(gateway):
    response = gateway.send("PUT", "/v1/kv/" + "k/" * 2049, {"value": "a"})
    assert problem(response) == (422, "invalid")
    assert "4096" in response.json()["error"]
