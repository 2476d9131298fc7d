"""examples/pay.py, which shares no code with the daemon, and so tests docs/engineer/receipts.md too."""

import json
import runpy
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from api import alterations, fresh, transfer
from lab import ROOT, eventually, fails, run, succeeds

PAY = ROOT / "examples/pay.py"


def pay(lab, url, payer, payee, amount, *options):
    name = () if "--id" in options else ("--id", fresh("invoice"))
    command = ("pay", payer, payee, amount, "--gateway", url, *name, *options)
    return run(sys.executable, PAY, "--cluster", lab.file, *command)


def check(lab, receipt):
    file = lab.folder / fresh("receipt")
    file.write_text(json.dumps(receipt))
    return run(sys.executable, PAY, "--cluster", lab.file, "check", file)


@pytest.fixture(scope="module")
def accounts(shared, gateway):
    return shared.funded_account(1000), gateway.open_account()


@pytest.fixture(scope="module")
def receipt(gateway, accounts):
    """One from a block with other requests, so that its Merkle path is not empty."""

    def crowded():
        bodies = [transfer(*accounts, "1", memo="rent") for _ in range(12)]
        with ThreadPoolExecutor(len(bodies)) as pool:
            answers = list(pool.map(lambda body: gateway.ok("POST", "/v1/transfers?receipt=true", body), bodies))
        return next((answer["receipt"] for answer in answers if answer["receipt"]["path"]), None)

    return eventually("two requests share a block", crowded)


@pytest.fixture(scope="module")
def anchored(shared, gateway, receipt):
    later = [gateway.ok("POST", "/v1/log", {"record": "later"})["height"] for _ in range(3)][-1]
    file = shared.folder / "anchored.json"
    succeeds(shared.cli("request", receipt["request"]["id"], "--receipt", file, "--from-header", later))
    found = json.loads(file.read_text())
    assert found["anchor"]["header"]["height"] == later
    return found


@pytest.mark.parametrize("mode", ["pbft", "paxos"])
def test_it_pays_once_and_saves_a_receipt_that_both_verifiers_accept(mode, shared, new_lab, tmp_path):
    lab = shared if mode == "pbft" else new_lab().dev("--mode", "paxos")
    gateway, saved = lab.gateway(), tmp_path / "paid.json"
    payer, payee, name = lab.funded_account(1000), gateway.open_account(), fresh("invoice")
    token = ("--token-file", gateway.token_file)
    for _ in range(2):
        done = pay(lab, gateway.url, payer, payee, 250, "--id", name, "--memo", "två stolar", "--save", saved, *token)
        assert succeeds(done).startswith("Verified")
    assert (gateway.balance(payer), gateway.balance(payee)) == ("750", "250")
    assert name in succeeds(check(lab, json.loads(saved.read_text())))
    assert "Verified" in succeeds(lab.cli("verify", saved))


def test_it_sends_the_token(shared, accounts, tmp_path):
    (token := tmp_path / "token").write_text("a-token-for-this-test\n")
    url = shared.gateway("--token-file", token).url
    assert "bad_token" in fails(pay(shared, url, *accounts, 1))
    assert "Verified" in succeeds(pay(shared, url, *accounts, 1, "--token-file", token))


def test_it_reports_a_proven_refusal(shared, gateway, accounts):
    done = pay(shared, gateway.url, *accounts, 5000, "--token-file", gateway.token_file)
    assert "the cluster refused the payment: overdraft" in fails(done)


def test_it_accepts_an_anchored_receipt(shared, anchored):
    assert "rent" in succeeds(check(shared, anchored))


def test_it_computes_the_id_of_any_cluster_file(new_lab):
    lab = new_lab().init("--testnet")
    text = lab.file.read_text().replace("open = false", "open = true").replace('"30s"', '"1m 30s 5ms"')
    text = "".join(line for line in text.splitlines(keepends=True) if not line.startswith("clients = ["))
    lab.file.write_text(text.replace('"1day"', '"2days 3h"'))
    # The gateway knows the id without any replica.
    expected = lab.gateway("--timeout", "100ms").ok("GET", "/v1/status")["cluster"]
    assert runpy.run_path(str(PAY))["cluster_id"](tomllib.loads(lab.file.read_text())).hex() == expected


@pytest.mark.parametrize("kind", ["receipt", "anchored"])
def test_no_receipt_with_one_field_altered_passes_either_verifier(kind, request, shared, gateway, tmp_path):
    sound, file = request.getfixturevalue(kind), tmp_path / "altered.json"

    def complaint(receipt):
        # In this process, since starting Python a hundred times is slow.
        file.write_text(json.dumps(receipt))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["pay.py", "--cluster", str(shared.file), "check", str(file)])
            try:
                runpy.run_path(str(PAY), run_name="__main__")
            except SystemExit as ending:
                return ending.code
        return ""

    assert not complaint(sound)
    altered = dict(alterations(sound))
    assert {"/request/operations/0/hex", "/path/0", "/signatures/1/signature"} <= altered.keys()
    assert [where for where, each in altered.items() if "proves nothing" not in complaint(each)] == []
    assert [
        where for where, each in altered.items() if gateway.send("POST", "/v1/verify", each).status_code != 422
    ] == []


def test_it_rejects_too_few_signers(shared, receipt):
    one = receipt["signatures"][:1]
    assert "needs 2 signers, and has 1" in fails(check(shared, {**receipt, "signatures": one}))
    assert "signs twice" in fails(check(shared, {**receipt, "signatures": one * 2}))


def test_it_rejects_a_receipt_of_another_cluster(new_lab, receipt):
    assert "another cluster" in fails(check(new_lab().init(), receipt))


def test_a_sound_receipt_of_a_hold_or_of_no_transfer_is_not_a_payment(shared, gateway, accounts):
    hold = gateway.ok("POST", "/v1/transfers?receipt=true", transfer(*accounts, "1", hold_ms=3_600_000))
    assert "held, not posted" in fails(check(shared, hold["receipt"]))
    record = gateway.ok("POST", "/v1/log?receipt=true", {"record": "\x01paid"})
    assert "not of one transfer" in fails(check(shared, record["receipt"]))


def test_a_gateway_cannot_pass_off_the_receipt_of_another_payment(shared, accounts, receipt):
    class Liar(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"result": {"status": "posted"}, "receipt": receipt}).encode())

    with HTTPServer(("127.0.0.1", 0), Liar) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        done = pay(shared, f"http://127.0.0.1:{server.server_port}", *accounts, 1, "--memo", "rent")
    assert "of another transfer" in fails(done)
