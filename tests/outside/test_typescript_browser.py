"""The npm package, bundled, in headless Chromium."""

import json
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

import browser
from api import transfer
from lab import run, succeeds
from typescript import TOOLS, party, project

chromium = browser.chromium

LARGE = str(2**64 + 1)


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """The same page, at two origins."""
    folder = tmp_path_factory.mktemp("site")
    succeeds(run(TOOLS / "esbuild", "page.mjs", "--bundle", "--format=esm", f"--outdir={folder}", cwd=project()))
    (folder / "index.html").write_text('<!doctype html><script type="module" src="page.js"></script>')
    with serving(folder) as first, serving(folder) as second:
        yield first, second


@pytest.fixture(scope="module")
def page(chromium):
    return chromium.new_page()


def test_a_page_verifies_a_receipt(page, sites, shared, gateway):
    body = transfer(shared.funded_account(LARGE), gateway.open_account(), LARGE)
    receipt = gateway.ok("POST", "/v1/transfers?receipt=true", body)["receipt"]
    page.goto(sites[0])

    def verify(receipt):
        return page.evaluate("(both) => verify(...both)", [json.dumps(receipt), shared.file.read_text()])

    assert verify(receipt) == [LARGE]
    assert verify(receipt | {"ran_at": 0}) == "ReceiptError"


def test_only_a_page_of_an_allowed_origin_calls_the_gateway(page, sites, shared, gateway):
    payer, payee = party(shared, "--allow-origin", sites[0]), gateway.open_account()

    def pay(site, amount, token=payer["token"]):
        page.goto(site)
        terms = {"from": payer["account"], "to": payee, "amount": amount, "cluster": shared.file.read_text()}
        return page.evaluate("(it) => pay(it)", {"url": payer["url"], "token": token, **terms})

    assert pay(sites[1], "1") == "network"
    assert pay(sites[0], "2", token="wrong") == "bad_token"
    assert pay(sites[0], str(2**120)) == "overdraft"
    assert pay(sites[0], LARGE) == [LARGE]
    assert gateway.balance(payee) == LARGE
