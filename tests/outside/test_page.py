"""The cluster page, in headless Chromium."""

import json
import re

from playwright.sync_api import expect

import browser
from api import Gateway, fresh, transfer
from browser import MARKUP, assert_inert, column
from lab import eventually, stop, succeeds

chromium, visit = browser.chromium, browser.visit

ROLE, HEIGHT, LAG = 2, 4, 5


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
    expect(page.locator("#health")).to_contain_text(re.compile(rf"survives no more faults\..* [^{leader}] leads"))
    expect(column(page, ROLE).nth(leader)).to_have_text("unreachable")

    lab.kill((leader + 2) % 4)
    expect(page.locator("#health")).to_contain_text("nothing can be written")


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


def test_it_checks_a_pasted_receipt(visit, shared, gateway):
    body = transfer(shared.funded_account(300), gateway.open_account(), "250", memo="two chairs")
    receipt, page = gateway.ok("POST", "/v1/transfers?receipt=true", body)["receipt"], visit(gateway)
    expect(paste(page, json.dumps(receipt, indent=2))).to_contain_text(re.compile(r"^Verified.*two chairs", re.DOTALL))
    for bad in (json.dumps({**receipt, "ran_at": receipt["ran_at"] + 1}), "not a receipt"):
        expect(paste(page, bad)).to_contain_text(re.compile(r"^Not verified.*proves nothing"))


def test_a_verdict_goes_when_its_text_changes(visit, shared, gateway):
    body = transfer(shared.funded_account(1), gateway.open_account(), "1")
    receipt, page = gateway.ok("POST", "/v1/transfers?receipt=true", body)["receipt"], visit(gateway)
    expect(paste(page, json.dumps(receipt))).to_have_class("good")
    page.get_by_label("Check a receipt").fill("other text")
    expect(page.locator("#verdict")).to_have_count(0)


def test_the_page_and_verify_check_a_whole_answer_and_only_a_payment_looks_like_one(visit, shared, gateway, tmp_path):
    page, saved = visit(gateway), tmp_path / "answer.json"
    payer, payee = shared.funded_account(10), gateway.open_account()
    hold = transfer(payer, payee, "1", hold_ms=600_000)
    for path, body, outcome, heading, tone in [
        ("transfers", transfer(payer, payee, "1"), "paid", "Verified", "good"),
        ("transfers", transfer(payer, payee, "11"), "refused", "REFUSED", "bad"),
        ("transfers", hold, "not_paid", "NOT PAID", "warn"),
        (f"transfers/{hold['id']}/void", None, "not_paid", "NOT PAID", "warn"),
        ("log", {"record": f'transfer 9 from "{payer}" to "{payee}": posted'}, "ran", "Verified", "plain"),
    ]:
        # Nothing vouches for what is beside the receipt.
        answer = gateway.send("POST", f"/v1/{path}?receipt=true", body).json() | {"result": {"status": "posted"}}
        saved.write_text(json.dumps(answer))
        words = succeeds(shared.cli("verify", saved))
        assert words.startswith(heading)
        assert ("Verified" in words) == (heading == "Verified")
        assert json.loads(succeeds(shared.cli("verify", saved, "--json")))["outcome"] == outcome
        verdict = paste(page, saved.read_text())
        expect(verdict).to_have_class(tone)
        assert verdict.text_content() == words.strip()


def test_the_header_follows_a_switch_of_mode(visit, new_lab):
    lab = new_lab().dev()
    page = visit(lab.gateway())
    expect(page.locator("header")).to_contain_text("pbft")
    lab.admin("admin", "set-mode", "paxos")
    expect(page.locator("header")).to_contain_text("paxos")
    expect(page.locator("header")).not_to_contain_text("pbft")


def test_an_open_page_asks_for_a_token_that_has_changed(visit, shared, tmp_path):
    address, token = f"127.0.0.1:{shared.base_port()}", tmp_path / "token"

    def serve():
        token.touch(0o600)
        token.write_text(fresh("a-token-that-is-long-enough"))
        target = ("--cluster", shared.file, "--key", shared.client_key, "--token-file", token)
        spawned = shared._spawn("gateway", "--listen", address, "--json", *target)
        return Gateway(spawned[0], shared._announcement(spawned))

    gateway = serve()
    pages = [visit(gateway, by_link=by_link, failures="401|ERR_") for by_link in (False, True)]
    stop(gateway.process)
    for page in pages:
        expect(page.locator("#stale")).to_be_visible()
    gateway = serve()
    for page in pages:
        expect(page.get_by_role("link", name="Sign in with the new token")).to_be_visible()
        expect(page.locator("#stale")).to_be_hidden()
        expect(page.locator("#panel")).to_have_class("outdated")
    assert gateway.send("GET", "/", headers={"Authorization": None}).headers["WWW-Authenticate"].startswith("Basic")
    expect(visit(gateway).locator("#health")).to_be_visible()


def test_the_printed_link_shows_new_blocks_and_not_what_they_hold(visit, gateway):
    page = visit(gateway, by_link=True)
    height = gateway.ok("POST", "/v1/log", {"record": "a secret"})["height"]
    expect(page.locator("#blocks td:first-child").first).to_have_text(str(height))
    assert "a secret" not in page.content()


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
