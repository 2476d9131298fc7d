"""The cluster page, in headless Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from api import PATIENCE, fresh, transfer
from lab import eventually

expect.set_options(timeout=PATIENCE * 1000)

ROLE, HEIGHT, LAG = 2, 4, 5
MARKUP = "</textarea><img src=x onerror=alert(1)>\x1b[2J\u202e"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on the path"
    with sync_playwright() as playwright:
        # No name resolves, so not even the browser's own services leave loopback.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[offline])


@pytest.fixture
def visit(browser, new_lab):
    """Opens a gateway's page. Every test also fails on a console error, a dialog or a request to another origin."""
    # It asks for `new_lab` so that a test's gateways outlive its pages.
    context, complaints = browser.new_context(), []
    context.set_default_timeout(PATIENCE * 1000)

    def open_page(gateway, by_link=False):
        page, home = context.new_page(), gateway.page if by_link else gateway.url + "/"
        page.set_extra_http_headers({} if by_link else {"Authorization": gateway.bearer})
        page.on("request", lambda request: request.url.startswith(home) or complaints.append(request.url))
        page.on("console", lambda message: message.type != "error" or complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(home)
        return page

    yield open_page
    context.close()
    assert complaints == []


def column(page, number):
    return page.locator(f"#members td:nth-child({number})")


def roles_once_settled(page):
    def settled():
        roles = column(page, ROLE).all_inner_texts()
        return roles.count("leader") == 1 and not {"electing", "unreachable", "cut off"} & set(roles) and roles

    return eventually("every replica follows one leader", settled)


def paste(page, text):
    page.get_by_label("Check a receipt").fill(text)
    with page.expect_navigation():
        page.get_by_role("button", name="Check").click()
    return page.locator("#verdict")


def test_it_shows_members_the_leader_and_new_blocks(visit, gateway):
    page = visit(gateway)
    expect(page.locator("h1")).to_contain_text(gateway.ok("GET", "/v1/status")["cluster"][:16])
    expect(page.locator("#health")).to_contain_text(re.compile(r"survives 1 more fault\. Replica \d leads"))
    roles = roles_once_settled(page)
    assert sorted(roles) == ["leader", "learner", "voter", "voter", "voter"]
    expect(page.locator("#health")).to_contain_text(f"Replica {roles.index('leader')} leads")
    expect(page.locator("#evidence")).to_contain_text("No replica")

    height = [gateway.ok("POST", "/v1/log", {"record": f"news {n}"})["height"] for n in range(9)][-1]
    expect(page.locator("#blocks td:first-child")).to_have_text([str(height - back) for back in range(8)])
    expect(page.locator("#blocks .words").first).to_contain_text("news 8")
    expect(column(page, HEIGHT)).to_have_text([str(height)] * 5)
    expect(column(page, LAG)).to_have_text(["0"] * 5)


def cut_off_from_peers(lab, replica):
    """Give one replica a cluster file whose peer ports are spare ones of this cluster's. Clients still reach it."""
    moved = re.sub(r'(peers = "[\d.]+:\d+)0"', r'\g<1>2"', lab.file.read_text())
    (lab.folder / "astray.toml").write_text(moved)
    node = lab.folder / f"node-{replica}/node.toml"
    node.write_text(node.read_text().replace("cluster.toml", "astray.toml"))


def test_it_follows_lag_and_failures_without_a_reload(visit, new_lab):
    lab = new_lab().init("--learners", 1)
    cut_off_from_peers(lab, 4)
    for replica in range(5):
        lab.start(replica)
    gateway = lab.gateway()
    height = [gateway.ok("POST", "/v1/log", {"record": "hello"})["height"] for _ in range(3)][-1]
    page = visit(gateway)
    expect(column(page, LAG)).to_have_text(["0"] * 4 + [str(height)])
    expect(page.locator("#health")).to_contain_text("survives 1 more fault")

    leader = roles_once_settled(page).index("leader")
    lab.kill(leader)
    gateway.ok("POST", "/v1/log", {"record": "this needs a new leader"})
    expect(page.locator("#health")).to_contain_text(re.compile(rf"survives no more faults\. Replica [^{leader}] leads"))
    expect(column(page, ROLE).nth(leader)).to_have_text("unreachable")

    lab.kill((leader + 2) % 4)
    expect(page.locator("#health")).to_contain_text("No quorum answers")


def test_a_voter_that_answers_but_is_cut_off_from_its_peers_counts_as_a_fault(visit, new_lab):
    lab = new_lab().init()
    cut_off_from_peers(lab, 3)
    for replica in range(4):
        lab.start(replica)
    page = visit(lab.gateway())
    expect(column(page, ROLE).nth(3)).to_have_text("cut off")
    expect(page.locator("#health")).to_contain_text("survives no more faults")
    lab.kill(2)
    expect(page.locator("#health")).to_contain_text("nothing can be written")


def test_it_names_a_replica_that_signed_twice(visit, new_lab):
    lab = new_lab().init("--testnet")
    for replica in range(4):
        lab.start(replica, *(["--byzantine", "double-vote"] if replica == 2 else []))
    gateway = lab.gateway()

    def accused():
        gateway.ok("POST", "/v1/log", {"record": "vote on this"})
        return gateway.ok("GET", "/v1/evidence")["evidence"]

    assert {charge["culprit"] for charge in eventually("it is accused", accused)} == {2}
    page = visit(gateway)
    expect(page.locator("#evidence")).to_contain_text("replica 2 signed two different")
    expect(page.locator("#evidence")).to_contain_text(lab.public_key(lab.folder / "node-2/key.pem"))
    expect(page.locator("#health")).to_contain_text("survives no more faults")


def test_it_checks_a_pasted_receipt(visit, shared, gateway):
    body = transfer(shared.funded_account(300), gateway.open_account(), "250", memo="two chairs")
    receipt, page = gateway.ok("POST", "/v1/transfers?receipt=true", body)["receipt"], visit(gateway)
    expect(paste(page, json.dumps(receipt, indent=2))).to_contain_text(re.compile(r"^Verified.*two chairs", re.DOTALL))
    for bad in (json.dumps({**receipt, "ran_at": receipt["ran_at"] + 1}), "not a receipt"):
        expect(paste(page, bad)).to_contain_text(re.compile(r"^Not verified.*proves nothing"))


def test_the_printed_link_shows_new_blocks_and_not_what_they_hold(visit, gateway):
    page = visit(gateway, by_link=True)
    height = gateway.ok("POST", "/v1/log", {"record": "a secret"})["height"]
    expect(page.locator("#blocks td:first-child").first).to_have_text(str(height))
    assert "a secret" not in page.content()


def assert_inert(page, place):
    expect(place).to_contain_text("</textarea><img src=x onerror=alert(1)>")
    assert not {"\x1b", "\u202e"} & set(place.text_content())
    assert page.locator("img").count() == 0


def test_markup_and_terminal_escapes_stay_text(visit, shared, gateway):
    page, name = visit(gateway), fresh(MARKUP)
    payer = shared.funded_account(5)
    gateway.ok("POST", "/v1/accounts", {"name": name, "asset": "EUR"})
    # First as the script inserts it, and then as the gateway serves it.
    assert_inert(page, page.locator("#blocks"))
    answer = gateway.ok("POST", "/v1/transfers?receipt=true", transfer(payer, name, "5", memo=f"memo {MARKUP}"))
    verdict = paste(page, json.dumps(answer["receipt"]))
    expect(verdict).to_contain_text("memo </textarea>")
    assert_inert(page, verdict)
    assert_inert(page, page.locator("#blocks"))

    # An error quotes the unknown field, and the box shows again what was pasted.
    pasted = json.dumps({**answer["receipt"], MARKUP: 1})
    assert_inert(page, paste(page, pasted))
    expect(page.get_by_label("Check a receipt")).to_have_value(pasted)
