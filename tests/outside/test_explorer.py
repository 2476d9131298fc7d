"""The explorer on the gateway's page, in headless Chromium."""

import json
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import browser
from api import fresh, transfer
from browser import DESKTOP, MARKUP, PHONE, assert_fits, assert_inert
from lab import succeeds

chromium, visit = browser.chromium, browser.visit

PAGE_ROWS, OPERATIONS_ON_A_PAGE = 25, 50


def follow(page, name, within="main"):
    with page.expect_navigation():
        page.locator(within).get_by_role("link", name=name, exact=True).first.click()


def search(page, text):
    page.get_by_role("searchbox").fill(str(text))
    with page.expect_navigation():
        page.get_by_role("searchbox").press("Enter")
    return page.locator("h1")


def downloaded(page, lab):
    """What `verify` makes of the receipt that the page offers."""
    with page.expect_download() as download:
        page.get_by_role("link", name="Download a receipt").click()
    return json.loads(succeeds(lab.cli("verify", download.value.path(), "--json")))


def batch(gateway, kind, items):
    results = gateway.ok("POST", f"/v1/batch/{kind}", items)["results"]
    assert {result["status"] for result in results} == {200}, results
    return results


@pytest.fixture(scope="module")
def issuer(shared, gateway):
    """An asset with cents, and the account that issues it."""
    asset, key = fresh("COIN"), shared.public_key(shared.client_key)
    shared.admin("admin", "register-asset", asset, "--scale", 2, "--issuer", key, "--no-cap")
    return asset, gateway.open_account(asset, overdraft=True)


def test_search_finds_each_kind_and_links_lead_between_them(visit, shared, gateway, issuer):
    asset, mint = issuer
    shop = gateway.open_account(asset)
    body = transfer(mint, shop, "1205", memo="two chairs")
    paid, page = gateway.ok("POST", "/v1/transfers", body), visit(gateway)

    expect(search(page, f" {shop} ")).to_have_text(f"Account {shop}")
    expect(page.locator("#balance")).to_have_text(f"12.05 {asset}")
    follow(page, body["id"])
    expect(page.locator("#standing.good")).to_contain_text("Posted")
    expect(page.locator("#legs td")).to_have_text([mint, shop, f"12.05 {asset}"])
    follow(page, str(paid["height"]))
    expect(page.locator("#operations")).to_contain_text("two chairs")
    follow(page, "request")
    expect(page.locator("main")).to_contain_text(paid["request"])
    follow(page, mint)
    expect(page.locator("#entries td.number").nth(1)).to_have_text("-12.05")

    expect(search(page, paid["height"])).to_have_text(f"Block {paid['height']}")
    expect(page.get_by_role("link", name="Next block")).to_have_count(0)
    expect(search(page, body["id"])).to_have_text(f"Transfer {body['id']}")
    expect(search(page, paid["result"]["ref"])).to_have_text(f"Transfer {body['id']}")
    expect(search(page, paid["request"])).to_have_text("Request")
    search(page, fresh("nothing"))
    expect(page.locator("#nothing")).to_be_visible()
    assert gateway.ok("POST", "/v1/log", {"record": "looking made no block"})["height"] == paid["height"] + 1

    for name in (paid["request"], paid["result"]["ref"]):
        search(page, name)
        verdict = downloaded(page, shared)
        assert (verdict["outcome"], "two chairs" in verdict["operations"][0]["words"]) == ("paid", True)


def test_a_name_that_means_several_things_offers_each(visit, gateway):
    height = str(gateway.ok("POST", "/v1/log", {"record": "a block"})["height"])
    batch(gateway, "accounts", [{"name": name, "asset": "EUR"} for name in (height, f"{height} b")])
    page = visit(gateway, f"search?q={height}")
    expect(page.locator("#found li")).to_have_text([f"Account {height}", f"Block {height}"])
    follow(page, f"{height} b")
    expect(page.locator("h1")).to_have_text(f"Account {height} b")


def test_a_hold_and_a_refusal_do_not_look_like_payments(visit, shared, gateway):
    payer, payee = shared.funded_account(10), gateway.open_account()
    hold, too_much = transfer(payer, payee, "4", hold_ms=600_000), transfer(payer, payee, "11")
    gateway.ok("POST", "/v1/transfers", hold)
    page = visit(gateway, f"transfer?id={hold['id']}")
    expect(page.locator("#standing.warn")).to_contain_text("nothing has been paid")
    assert downloaded(page, shared)["outcome"] == "not_paid"
    search(page, gateway.send("POST", "/v1/transfers", too_much).json()["request"])
    expect(page.locator("#operations .refused")).to_contain_text("REFUSED")
    assert downloaded(page, shared)["outcome"] == "refused"
    search(page, too_much["id"])
    expect(page.locator("#nothing")).to_be_visible()


def all_pages(page, cells, onward):
    pages = [page.locator(cells).all_text_contents()]
    while page.get_by_role("link", name=onward, exact=True).count():
        follow(page, onward)
        pages.append(page.locator(cells).all_text_contents())
    return pages


def test_paging_shows_each_row_once_and_the_chart_shows_them_all(visit, shared, gateway):
    prefix = fresh("paged") + "/"
    names = [f"{prefix}{number:02}" for number in range(PAGE_ROWS + 2)]
    batch(gateway, "accounts", [{"name": name, "asset": "EUR"} for name in names])
    page = visit(gateway, f"search?q={prefix}")
    assert all_pages(page, "#accounts td:first-child", "Next") == [names[:PAGE_ROWS], names[PAGE_ROWS:]]

    payer = shared.funded_account(100)
    paid = batch(gateway, "transfers", [transfer(payer, names[0], "1") for _ in range(OPERATIONS_ON_A_PAGE + 1)])
    search(page, payer)
    expect(page.locator("#chart .scale span")).to_have_text(["100", "0"])
    balances = list(range(100, 100 - len(paid) - 1, -1))
    heights = re.findall(r"V(\d+)", page.locator("#chart path").get_attribute("d"))
    assert [100 - int(height) // 10 for height in heights] == balances
    pages = all_pages(page, "#entries td:last-child", "Older")
    assert [len(rows) for rows in pages] == [PAGE_ROWS, PAGE_ROWS, 2]
    assert [int(balance) for rows in pages for balance in rows] == balances[::-1]

    height = paid[-1]["height"]
    page.goto(f"{gateway.url}/block?height={height}")
    pages = all_pages(page, "#operations li", "Later operations")
    assert len(pages[0]) <= OPERATIONS_ON_A_PAGE
    assert len({row for rows in pages for row in rows}) == sum(each["height"] == height for each in paid)

    # A receipt for one of a request's transfers must not show the others.
    search(page, paid[-1]["request"])
    expect(page.locator("#operations li")).to_have_count(1)
    assert len(downloaded(page, shared)["operations"]) == 1

    last = [gateway.ok("POST", "/v1/log", {"record": "one more"})["height"] for _ in range(PAGE_ROWS)][-1]
    follow(page, "Blocks", "nav")
    expect(page.locator("#blocks td:first-child")).to_have_text([str(last - back) for back in range(PAGE_ROWS)])
    follow(page, "Older")
    expect(page.locator("#blocks td:first-child").first).to_have_text(str(last - PAGE_ROWS))


def test_a_key_sees_only_what_it_may(visit, shared, gateway):
    ours, payer, other = fresh("ours"), shared.funded_account(987654), gateway.open_account()
    own = shared.gateway(key=shared.new_key("--write", "ledger"))
    own.ok("POST", "/v1/accounts", {"name": ours, "asset": "EUR"})
    body = transfer(payer, ours, "5")
    body["legs"].append({"from": payer, "to": other, "amount": "7"})
    gateway.ok("POST", "/v1/transfers", body)
    secret = gateway.ok("POST", "/v1/transfers", transfer(payer, other, "1", memo="a secret"))

    page = visit(own, "accounts", failures="403|404")
    expect(page.locator("#accounts td:first-child")).to_have_text([ours])
    follow(page, ours)
    follow(page, body["id"])
    expect(page.locator("#legs td")).to_have_text([payer, ours, "5 EUR"])
    assert other not in json.dumps(downloaded(page, shared))
    follow(page, payer)
    expect(page.locator("main")).to_contain_text("may not see its balance")
    expect(page.locator("#balance, #chart, #entries")).to_have_count(0)

    reference, request, height = secret["result"]["ref"], secret["request"], secret["height"]
    search(page, reference)
    expect(page.locator("#nothing")).to_be_visible()
    search(page, height)
    expect(page.get_by_role("alert")).to_contain_text("no permission to read blocks")
    for path, status in [
        ("", 200),
        ("blocks", 403),
        (f"transfer?ref={reference}", 404),
        (f"receipt?ref={reference}", 404),
        (f"request?id={request}", 403),
        (f"receipt?request={request}", 403),
    ]:
        answer = own.send("GET", f"/{path}")
        assert (answer.status_code, "a secret" in answer.text) == (status, False), path


def test_only_the_token_opens_the_explorer(gateway):
    link = gateway.page.removeprefix(gateway.url)
    for path in (
        "search?q=1",
        "accounts",
        "account?name=a",
        "transfer?id=a",
        "receipt?id=a",
        "blocks",
        "block?height=1",
    ):
        assert gateway.send("GET", f"/{path}", headers={"Authorization": None}).status_code == 401
        assert gateway.send("GET", link + path, headers={"Authorization": None}).status_code == 404


def test_users_text_stays_text_and_every_view_fits_a_desktop_and_a_phone(visit, gateway, issuer):
    asset, mint = issuer
    marked, long, hebrew = fresh(f"{MARKUP} &name=#%2F"), fresh("W" * 120), fresh("חשבון")
    metadata = {"W" * 32: MARKUP}
    batch(gateway, "accounts", [{"name": it, "asset": asset, "metadata": metadata} for it in (marked, long, hebrew)])
    legs = [{"from": mint, "to": name, "amount": str(10**30)} for name in (marked, long, hebrew)]
    body = {"id": fresh(MARKUP), "legs": legs, "memo": MARKUP + "W" * 400, "metadata": metadata}
    paid, page = gateway.ok("POST", "/v1/transfers", body), visit(gateway, failures="404")
    for path in [
        "",
        "blocks",
        f"block?height={paid['height']}",
        f"request?id={paid['request']}",
        f"transfer?ref={paid['result']['ref']}",
        "accounts",
        *(f"account?name={quote(name)}" for name in (marked, long, hebrew, mint, MARKUP)),
        f"search?q={quote(MARKUP)}",
    ]:
        page.goto(f"{gateway.url}/{path}")
        assert_inert(page, page.locator("main"))
        for size in (PHONE, DESKTOP):
            page.set_viewport_size(size)
            assert_fits(page)

    page.locator("#accounts a").last.click()
    expect(page.locator("h1")).to_contain_text(marked.rpartition("\u202e")[2])
    # Side by side, two right-to-left texts would swap places unless each is isolated.
    height = gateway.ok("POST", "/v1/accounts", {"name": fresh("a"), "asset": asset, "metadata": {"אב": "גד"}})[
        "height"
    ]
    search(page, height)
    name, value = (page.locator("#operations bdi", has_text=text).bounding_box() for text in ("אב", "גד"))
    assert (name["y"], name["x"]) < (value["y"], value["x"])
