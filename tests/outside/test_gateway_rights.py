"""The gateway's answers follow its key's rights, from the moment that an admin changes them."""

import pytest

from api import problem
from lab import Lab, run, stop, succeeds


@pytest.fixture(scope="module", params=["pbft", "paxos"])
def lab(request, tmp_path_factory):
    # Not the shared one, since a refused key uses up its address's handshakes.
    with Lab(tmp_path_factory.mktemp("rights")) as lab:
        yield lab.dev("--mode", request.param)


@pytest.fixture
def stranger(lab, tmp_path):
    """A gateway whose key has no rights, and that key."""
    succeeds(run(lab.program, "keygen", key := tmp_path / "key.pem"))
    gateway = lab.gateway(key=key)
    yield gateway, lab.public_key(key)
    stop(gateway.process)


def add(gateway, key):
    return gateway.send("POST", f"/v1/kv/{key}/add", {"amount": 1})


def assert_names(response, key):
    assert (problem(response), response.json()["ran"]) == ((403, "permission_denied"), False)
    assert f"quorate admin grant {key}" in response.json()["error"]


def test_a_key_with_no_rights_is_named(stranger):
    gateway, key = stranger
    assert_names(add(gateway, key), key)
    for path in ("/v1/kv/any", "/v1/blocks", "/v1/events/stream", "/v1/evidence"):
        assert_names(gateway.send("GET", path, stream=True), key)
    assert key in gateway.ok("GET", "/v1/status")["verdict"]
    results = gateway.ok("POST", "/v1/batch/log", [{"record": ""}] * 1025)["results"]
    assert {(item["status"], item["ran"], key in item["error"]) for item in results} == {(403, False, True)}


def test_the_first_call_after_a_grant_or_a_revocation_gets_the_right_answer(lab, stranger):
    gateway, key = stranger
    assert_names(add(gateway, key), key)
    for count in ("1", "2", "3"):
        lab.admin("admin", "grant", key, "--write", "kv", "--blocks")
        assert add(gateway, key).json().get("result") == {"value": count}
        assert gateway.ok("GET", "/v1/blocks/1")["height"] == 1
        lab.admin("admin", "revoke", key)
        assert_names(add(gateway, key), key)
        assert_names(gateway.send("GET", f"/v1/kv/{key}"), key)
