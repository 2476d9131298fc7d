"""examples/pay.py and `quorate verify` judge receipts alike while keys, members and the mode change."""

import base64
import copy
import json
import runpy
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from nacl.signing import SigningKey

from api import alterations, fresh
from lab import QUORATE, ROOT, Lab, eventually, fails, run, succeeds

PAY = ROOT / "examples/pay.py"
EXAMPLE = runpy.run_path(str(PAY))
Table = dict[str, Any]


@dataclass
class History:
    """A payment and a copy of the cluster file from before the changes, and the same from after them."""

    lab: Lab
    first_file: Path
    first: Table
    last_file: Path
    last: Table


def fetched(lab: Lab, *words: object) -> Table:
    file = lab.folder / fresh("receipt")
    succeeds(lab.cli(*words, "--receipt", file))
    return json.loads(file.read_text())


def keep_file(lab: Lab) -> Path:
    (kept := lab.folder / fresh("cluster")).write_text(lab.file.read_text())
    return kept


def await_all_in(lab: Lab, epoch: int) -> None:
    def settled() -> bool:
        reports = json.loads(lab.cli("status", "--json").stdout)["replicas"]
        return all(each.get("epoch") == epoch and each["voting"] and not each["hindrance"] for each in reports)

    eventually(f"every replica votes in epoch {epoch}", settled)


@pytest.fixture(scope="module")
def history(tmp_path_factory: pytest.TempPathFactory) -> Iterator[History]:
    with Lab(tmp_path_factory.mktemp("epochs")) as lab:
        lab.init("--mode", "paxos", "--replicas", 4)
        for replica in range(4):
            lab.start(replica)
        payment = ("ledger", "transfer", lab.funded_account(10), lab.funded_account(10), 1, "--id")
        first_file, first = keep_file(lab), fetched(lab, *payment, "first")

        lab.admin("admin", "set-mode", "pbft")
        await_all_in(lab, 1)
        # A rejoin ends an epoch too, and leaves no change for a receipt to carry.
        lab.kill(1)
        succeeds(run(QUORATE, "rejoin", lab.folder / "node-1/node.toml"))
        lab.start(1)
        await_all_in(lab, 2)
        # So that a charter has an address.
        port = lab.base_port()
        lab.admin("admin", "set-address", 3, "--peers", f"127.0.0.1:{port}")
        lab.kill(3)
        lab.start(3)
        await_all_in(lab, 3)
        succeeds(run(QUORATE, "keygen", lab.folder / "new.pem", "--name", "North Bank"))
        lab.admin("admin", "rotate-key", 0, lab.folder / "new.card")
        lab.kill(0)
        lab.start(0, "--key", lab.folder / "new.pem")
        await_all_in(lab, 4)
        yield History(lab, first_file, first, keep_file(lab), fetched(lab, *payment, "last"))


def both(file: Path, receipt: Table) -> list[Any]:
    (saved := file.parent / fresh("checked")).write_text(json.dumps(receipt))
    return [
        run(sys.executable, PAY, "--cluster", file, "check", saved),
        run(QUORATE, "verify", saved, "--cluster", file),
    ]


def accepted(file: Path, receipt: Table) -> bool:
    return all("Verified" in succeeds(done) for done in both(file, receipt))


def refused(file: Path, receipt: Table, cause: str) -> bool:
    return all(cause in fails(done) for done in both(file, receipt))


def signed(cluster: str, epoch: int, header: Table, keys: dict[int, SigningKey]) -> list[Table]:
    parts = bytes.fromhex(cluster), epoch.to_bytes(8, "little"), EXAMPLE["encode_header"](header)
    message = EXAMPLE["digest"](16, *parts)
    return [{"replica": replica, "signature": key.sign(message).signature.hex()} for replica, key in keys.items()]


def takeover(receipt: Table, after: list[Table], epoch: int, signers: dict[int, SigningKey]) -> Table:
    """The receipt as a stranger signs it, with a change that ends this epoch and makes that stranger the only voter."""
    stranger = SigningKey.generate()
    voter = {"id": 0, "key": stranger.verify_key.encode().hex(), "learner": False}
    change = {**receipt["changes"][0], "number": len(after) + 1, "replicas": [voter]}
    named = EXAMPLE["digest"](14, EXAMPLE["encode_charter"](change)).hex()
    change["header"] = {**receipt["header"], "epoch": epoch, "next": named}
    change["signatures"] = signed(receipt["cluster"], epoch, change["header"], signers)
    signatures = signed(receipt["cluster"], epoch + 1, receipt["header"], {0: stranger})
    return {**receipt, "epoch": epoch + 1, "changes": [*after, change], "signatures": signatures}


def retired_key(history: History) -> SigningKey:
    der = base64.b64decode("".join((history.lab.folder / "node-0/key.pem").read_text().splitlines()[1:-1]))
    return SigningKey(der[16:48])  # Where PKCS#8 has the seed.


def test_the_first_file_verifies_the_first_and_the_last_epoch(history: History) -> None:
    assert (history.first["epoch"], history.last["epoch"]) == (0, 4)
    assert [change["header"]["epoch"] for change in history.last["changes"]] == [0, 2, 3]
    assert accepted(history.first_file, history.first)
    assert accepted(history.first_file, history.last)


def test_the_rewritten_file_takes_an_old_receipt_only_once_it_is_proved_again(history: History) -> None:
    assert accepted(history.last_file, history.last)
    assert refused(history.last_file, history.first, "trusts no keys from before epoch 4")
    again = fetched(history.lab, "request", history.first["request"]["id"])
    assert (again["header"], again["epoch"]) == (history.first["header"], 4)
    assert accepted(history.last_file, again)
    assert accepted(history.first_file, again)


def test_a_retired_key_cannot_sign_for_the_present_epoch(history: History) -> None:
    last = history.last
    honest = [each for each in last["signatures"] if each["replica"] != 0]
    signatures = signed(last["cluster"], 4, last["header"], {0: retired_key(history)}) + honest
    for file in (history.first_file, history.last_file):
        assert refused(file, {**last, "signatures": signatures}, "signature")


def test_a_retired_key_fools_only_a_file_that_still_pins_it(history: History) -> None:
    forged = takeover(history.last, [], 0, {0: retired_key(history)})
    assert accepted(history.first_file, forged)
    assert all(fails(done) for done in both(history.last_file, forged))


def test_a_change_that_the_voters_did_not_sign_is_refused(history: History) -> None:
    signers = {0: retired_key(history), 1: SigningKey.generate()}
    forged = takeover(history.last, history.last["changes"], 4, signers)
    for file in (history.first_file, history.last_file):
        assert refused(file, forged, "signature")


def test_a_change_that_kept_the_voters_may_be_left_out(history: History) -> None:
    gapped = copy.deepcopy(history.last)
    del gapped["changes"][1]
    assert accepted(history.first_file, gapped)


def test_a_cluster_file_with_a_forged_change_is_refused(history: History) -> None:
    key = history.lab.public_key(history.lab.folder / "new.pem")
    forged = history.lab.folder / fresh("cluster")
    forged.write_text(history.last_file.read_text().replace(key, SigningKey.generate().verify_key.encode().hex()))
    example, own = both(forged, history.last)
    assert "not the one that its header names" in fails(example)
    assert "change 3" in fails(own, 2)


@pytest.mark.parametrize("which", ["first_file", "last_file"])
def test_no_change_with_one_field_altered_passes_either_verifier(which: str, history: History, tmp_path: Path) -> None:
    file, saved = getattr(history, which), tmp_path / "altered.json"
    cluster = tomllib.loads(file.read_text())
    altered = dict(alterations(history.last["changes"][-1]))
    assert {"/replicas/3/peers", "/header/next", "/signatures/1/signature"} <= altered.keys()
    for where, change in altered.items():
        receipt = {**history.last, "changes": [*history.last["changes"][:-1], change]}
        with pytest.raises((EXAMPLE["NotProvenError"], KeyError, ValueError)):
            EXAMPLE["verify"](receipt, cluster)
        saved.write_text(json.dumps(receipt))
        assert "proves nothing" in fails(run(QUORATE, "verify", saved, "--cluster", file)), where
