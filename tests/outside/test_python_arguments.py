"""What the Python package says to bad arguments, files and keys."""

import pickle
from datetime import datetime, timedelta

import pytest

from api import fresh
from lab import QUORATE, run, succeeds
from python_package import connect, quorate

REF = "ab" * 32
BAD_CALLS = [
    (lambda it: it.transfer("a", "b", 1.0, id="x"), TypeError, "amount: expected an int, not float"),
    (lambda it: it.transfer("a", "b", True, id="x"), TypeError, "amount: expected an int, not bool"),
    (lambda it: it.transfer("a", "b", "1", id="x"), TypeError, "amount: expected an int, not str"),
    (lambda it: it.transfer("a", "b", 2**127, id="x"), ValueError, "amount: it must be from"),
    (lambda it: it.transfer("a", "b", 1, id=17), TypeError, "id: expected a str, not int"),
    (lambda it: it.transfer("a", "b", 1, id="x", memo="\ud800"), ValueError, "memo: .*surrogate"),
    (lambda it: it.transfer("a", "b", 1, id="x", metadata={"n": 1}), TypeError, 'metadata: "n": expected a str'),
    (lambda it: it.hold("a", "b", 1, id="x", duration=60), TypeError, "duration: expected a timedelta"),
    (lambda it: it.hold("a", "b", 1, id="x", duration=timedelta()), ValueError, "duration: .* at least 1 ms"),
    (lambda it: it.submit(quorate.Transfer("x", [("a", "b", 1)])), TypeError, "leg 1: expected a Leg, not tuple"),
    (lambda it: it.submit_many([quorate.Transfer("x"), {}]), TypeError, "at index 1: expected a Transfer"),
    (lambda it: it.post(), TypeError, "either a ref"),
    (lambda it: it.void(REF, id="x"), TypeError, "either a ref"),
    (lambda it: it.accept("invoice-17"), ValueError, "^ref: "),
    (lambda it: it.accept(None), TypeError, "ref"),
    (lambda it: it.lookup("17"), ValueError, "^request: "),
    (lambda it: it.open_account("a", "EUR", overdraft="no"), TypeError, "overdraft: expected a bool"),
    (lambda it: it.set_account_state("a", "shut"), ValueError, "state: it must be open, frozen or closed"),
    (lambda it: it.history("a", start="zz"), ValueError, "start: it is not the `next`"),
    (lambda it: it.history("a", limit=-1), ValueError, "limit: it must be from 0"),
    (lambda it: it.statement("a", after=datetime(2026, 1, 1)), ValueError, "after: it has no time zone"),
    (lambda it: it.follow_events(party="bob"), ValueError, "^party: "),
    (lambda it: it.put("k", 5), TypeError, "value: expected bytes or a str, not int"),
    (lambda it: it.put("k", "v", idempotency_key=""), ValueError, "idempotency_key: it is from 1 to 256 bytes"),
    (lambda it: it.cluster.verify_receipt({}), TypeError, "text: expected a str or bytes, not dict"),
    (lambda it: quorate.ref_of("bob", "x"), ValueError, "^party: "),
    (lambda it: quorate.Client(3), TypeError, "cluster_file: expected a path, not int"),
    (lambda it: quorate.Client(timeout="5"), TypeError, "timeout: expected a number"),
    (lambda it: quorate.Client(timeout=float("nan")), ValueError, "timeout: it must be above 0"),
]


@pytest.fixture(scope="module")
def client(shared):
    with connect(shared) as client:
        yield client


@pytest.mark.parametrize(("call", "kind", "cause"), BAD_CALLS, ids=[cause for *_, cause in BAD_CALLS])
def test_a_bad_argument_is_named(client, call, kind, cause):
    with pytest.raises(kind, match=cause):
        call(client)


def test_files_come_from_the_environment_and_a_bad_one_is_named(shared, client, monkeypatch):
    for files, cause in [
        ((), "set QUORATE_CLUSTER"),
        ((shared.file,), "set QUORATE_KEY"),
        ((shared.folder / "absent.toml", shared.client_key), "absent.toml"),
        ((shared.client_key, shared.client_key), "client.pem"),
        ((shared.file, shared.file), "cluster.toml"),
    ]:
        with pytest.raises(quorate.ConfigError, match=cause) as raised:
            quorate.Client(*files)
        assert raised.value.ran is False
    monkeypatch.setenv("QUORATE_CLUSTER", str(shared.file))
    monkeypatch.setenv("QUORATE_KEY", str(shared.client_key))
    with quorate.Client(timeout=60) as other:
        assert other.party() == client.party()


def test_a_refusal_did_not_run_and_can_cross_processes(client):
    with pytest.raises(quorate.RefusedError) as raised:
        client.transfer(fresh("nobody"), fresh("nobody"), 1, id=fresh("refused"), receipt=True)
    error, copy = raised.value, pickle.loads(pickle.dumps(raised.value))
    assert (error.ran, error.code, client.lookup(error.request).ran) == (False, "unknown_account", False)
    assert (str(copy), copy.code, copy.request, copy.receipt) == (str(error), error.code, error.request, error.receipt)


def test_too_large_an_operation_did_not_run(client):
    with pytest.raises(quorate.NotRunError) as raised:
        client.append(bytes(2**20 + 1))
    assert (raised.value.ran, raised.value.code, raised.value.request) == (False, "too_large", None)


def test_nothing_runs_with_an_unknown_key(shared, tmp_path):
    succeeds(run(QUORATE, "keygen", tmp_path / "stranger.pem"))
    with connect(shared, tmp_path / "stranger.pem") as client:
        for call in (
            lambda: client.put("k", "v"),
            lambda: client.get("k"),
            lambda: client.transfer("a", "b", 1, id="x"),
        ):
            with pytest.raises(quorate.AccessError) as raised:
                call()
            assert (raised.value.ran, raised.value.code) == (False, "unknown_key")
