"""What each route gives when all is well. The stream, and applications of one's own, have their own files."""

from urllib.parse import quote

from api import fresh, problem, transfer
from lab import eventually


def test_a_key_is_put_read_and_deleted(gateway):
    route = "/v1/kv/" + quote(fresh("a/b c?ü%"), safe="")
    for value in ("text", {"hex": "ff00"}):
        assert gateway.result("PUT", route, {"value": value}) == {}
        assert gateway.result("GET", route) == {"value": value}
    assert [gateway.result("DELETE", route)["deleted"] for _ in range(2)] == [True, False]
    assert problem(gateway.send("GET", route)) == (404, "unknown_key")


def test_compare_and_set_swaps_only_what_is_expected(gateway):
    route = f"/v1/kv/{fresh('key')}"
    tries = [(None, "a"), (None, "b"), ("b", "c"), ("a", "d")]
    swapped = [gateway.result("POST", f"{route}/cas", {"expect": old, "value": new})["swapped"] for old, new in tries]
    assert swapped == [True, False, False, True]
    assert gateway.result("GET", route) == {"value": "d"}


def test_a_scan_pages_through_a_prefix(gateway):
    prefix = fresh("scan") + "."
    for letter in "cab":
        gateway.ok("PUT", f"/v1/kv/{prefix}{letter}", {"value": letter})
    first = gateway.result("GET", "/v1/kv", params={"prefix": prefix, "limit": 2})
    assert first["entries"] == [{"key": prefix + letter, "value": letter} for letter in "ab"]
    rest = gateway.result("GET", "/v1/kv", params={"prefix": prefix, "from": first["next"]})
    assert rest == {"entries": [{"key": prefix + "c", "value": "c"}], "next": None}


def test_sums_and_balances_beyond_2_to_the_53_stay_exact(shared, gateway):
    odd, route = 2**53 + 1, f"/v1/kv/{fresh('sum')}/add"
    assert gateway.result("POST", route, {"amount": str(odd)}) == {"value": str(odd)}
    assert gateway.result("POST", route, {"amount": 2**53 - 1}) == {"value": str(2**54)}
    assert problem(gateway.send("POST", route, {"amount": odd})) == (422, "overflow")
    payer, payee = shared.funded_account(2**63 - 1), gateway.open_account()
    gateway.ok("POST", "/v1/transfers", transfer(payer, payee, str(odd)))
    assert (gateway.balance(payer), gateway.balance(payee)) == (str(2**63 - 1 - odd), str(odd))


def test_an_account_shows_its_owner_and_its_transfers_newest_first(shared, gateway):
    owner = shared.public_key(shared.admin_key)
    payer, payee = shared.funded_account(100), gateway.open_account(owner=owner)
    sent = [transfer(payer, payee, amount, memo="rent") for amount in ("10", "20", "30")]
    for body in sent:
        answer = gateway.ok("POST", "/v1/transfers", body)
        assert (answer["result"]["status"], answer["result"]["height"]) == ("posted", answer["height"])
    account = {"asset": "EUR", "owner": owner, "overdraft": False, "balance": "60", "held": "0"}
    assert gateway.result("GET", f"/v1/accounts/{payee}") == account
    first = gateway.result("GET", f"/v1/accounts/{payee}/history?limit=2")
    rest = gateway.result("GET", f"/v1/accounts/{payee}/history?from={first['next']}")
    assert [[entry["balance"] for entry in page["entries"]] for page in (first, rest)] == [["60", "30"], ["10"]]
    assert rest["next"] is None
    found = gateway.result("GET", f"/v1/transfers/{sent[0]['id']}")
    assert found["status"] == "posted"
    assert sent[0].items() <= found["transfer"].items()


def test_a_hold_is_posted_or_voided(shared, gateway):
    payer, payee = shared.funded_account(100), gateway.open_account()
    kept, dropped = holds = [transfer(payer, payee, amount, hold_ms=3_600_000) for amount in ("30", "50")]
    assert [gateway.result("POST", "/v1/transfers", hold)["status"] for hold in holds] == ["held", "held"]
    assert gateway.result("GET", f"/v1/accounts/{payer}").items() >= {"balance": "100", "held": "80"}.items()
    assert gateway.result("POST", f"/v1/transfers/{kept['id']}/post")["status"] == "posted"
    assert gateway.result("POST", f"/v1/transfers/{dropped['id']}/void")["status"] == "voided"
    assert problem(gateway.send("POST", f"/v1/transfers/{dropped['id']}/post")) == (409, "hold_closed")
    assert gateway.result("GET", f"/v1/accounts/{payer}").items() >= {"balance": "70", "held": "0"}.items()


def test_a_request_is_looked_up_and_proven_again_later(gateway):
    answer = gateway.ok("POST", "/v1/log", {"record": "first"})
    assert answer.keys() == {"height", "request", "result"}
    later, route = gateway.ok("POST", "/v1/log", {"record": "second"})["height"], f"/v1/requests/{answer['request']}"
    assert gateway.ok("GET", route).items() >= {"fate": "ran", "height": answer["height"]}.items()
    for query in ("", f"?from_header={later}"):
        verdict = gateway.ok("POST", "/v1/verify", gateway.ok("GET", f"{route}/receipt{query}"))
        assert (verdict["valid"], verdict["request"], verdict["height"]) == (True, answer["request"], answer["height"])
        assert verdict["operations"][0]["record"] == "first"
    assert verdict["signed_height"] == later


def test_a_read_has_a_receipt_too(gateway):
    route = f"/v1/kv/{fresh('key')}"
    gateway.ok("PUT", route, {"value": "proven"})
    verdict = gateway.ok("POST", "/v1/verify", gateway.ok("GET", f"{route}?receipt=true")["receipt"])
    assert b"proven".hex() in verdict["operations"][0]["result"]["hex"]


def test_verify_takes_a_whole_answer_or_error_and_believes_only_its_receipt(shared, gateway):
    payer, payee = shared.funded_account(100), gateway.open_account()
    paid, refused = (
        gateway.send("POST", "/v1/transfers?receipt=true", transfer(payer, payee, "60")).json() for _ in range(2)
    )
    for answer, outcome in ((paid, "paid"), (refused, "refused")):
        verdict = gateway.ok("POST", "/v1/verify", answer)
        assert (verdict["outcome"], verdict["request"]) == (outcome, answer["request"])
        assert verdict == gateway.ok("POST", "/v1/verify", answer["receipt"])
    assert gateway.ok("POST", "/v1/verify", {**paid, "receipt": refused["receipt"]})["outcome"] == "refused"
    forged = {**refused["receipt"], "results": paid["receipt"]["results"]}
    for receipt in (forged, None, paid):
        assert problem(gateway.send("POST", "/v1/verify", {**paid, "receipt": receipt})) == (422, "invalid_receipt")


def test_a_report_is_given_for_the_latest_block_and_not_for_one_to_come(shared, gateway):
    payer, payee = shared.funded_account(100), gateway.open_account()
    height = gateway.ok("POST", "/v1/transfers", transfer(payer, payee, "30"))["height"]
    for at, balance in ((height - 1, "0"), (height, "30")):
        listed = gateway.result("GET", "/v1/accounts", params={"from": payee, "limit": 1, "height": at})["accounts"]
        assert [(account["name"], account["balance"]) for account in listed] == [(payee, balance)]
    early = gateway.send("GET", f"/v1/accounts?height={height + 1000}")
    assert problem(early) == (404, "unknown_block")
    assert f"no block {height + 1000} yet" in early.json()["error"]


def test_status_and_evidence_show_a_healthy_cluster(gateway):
    def settled():
        status = gateway.ok("GET", "/v1/status")
        return [replica.get("leader") for replica in status["replicas"]].count(True) == 1 and status

    status = eventually("one replica leads", settled)
    assert status["mode"] == "pbft"
    eventually("every voter is in touch", lambda: gateway.ok("GET", "/v1/status")["spare_faults"] == 1)
    assert [replica["learner"] for replica in status["replicas"]] == [False] * 4 + [True]
    assert gateway.ok("GET", "/v1/evidence") == {"evidence": []}
