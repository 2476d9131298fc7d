"""Requests generated from /openapi.json, valid and not, get no server error and only answers that it describes."""

import json
import re
import sys

import jsonschema_rs
import schemathesis

from api import fresh, transfer
from lab import ROOT, run, succeeds

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"

# Generated clients name their methods after these, and each comes from the name of a function.
KEPT_OPERATIONS = {
    "application_events": "get /v1/applications/{id}/events",
    "modules": "get /v1/modules",
    "accept_offer": "post /v1/refs/{reference}/accept",
    "account": "get /v1/accounts/{name}",
    "accounts": "get /v1/accounts",
    "add": "post /v1/kv/{key}/add",
    "append": "post /v1/log",
    "asset": "get /v1/assets/{name}",
    "batch_accounts": "post /v1/batch/accounts",
    "batch_kv": "post /v1/batch/kv",
    "batch_log": "post /v1/batch/log",
    "batch_transfers": "post /v1/batch/transfers",
    "block": "get /v1/blocks/{height}",
    "blocks": "get /v1/blocks",
    "call": "post /v1/applications/{id}",
    "compare_and_set": "post /v1/kv/{key}/cas",
    "delete_key": "delete /v1/kv/{key}",
    "events": "get /v1/events",
    "evidence": "get /v1/evidence",
    "find_transfer": "get /v1/transfers/{id}",
    "history": "get /v1/accounts/{name}/history",
    "open_account": "post /v1/accounts",
    "payee": "get /v1/accounts/{name}/payee",
    "post_by_ref": "post /v1/refs/{reference}/post",
    "post_hold": "post /v1/transfers/{id}/post",
    "put_key": "put /v1/kv/{key}",
    "read_key": "get /v1/kv/{key}",
    "read_record": "get /v1/log/{number}",
    "receipt": "get /v1/requests/{id}/receipt",
    "request": "get /v1/requests/{id}",
    "reverse": "post /v1/refs/{reference}/reverse",
    "scan": "get /v1/kv",
    "set_account_state": "put /v1/accounts/{name}/state",
    "statement": "get /v1/accounts/{name}/statement",
    "status": "get /v1/status",
    "stream_events": "get /v1/events/stream",
    "transfer": "post /v1/transfers",
    "transfer_by_ref": "get /v1/refs/{reference}",
    "verify": "post /v1/verify",
    "void_by_ref": "post /v1/refs/{reference}/void",
    "void_hold": "post /v1/transfers/{id}/void",
}


def test_every_operation_keeps_its_name_and_route(gateway):
    paths = gateway.ok("GET", "/openapi.json")["paths"]
    found = {its["operationId"]: f"{method} {path}" for path in paths for method, its in paths[path].items()}
    assert found == KEPT_OPERATIONS


def test_the_description_is_valid_openapi(gateway):
    api = gateway.ok("GET", "/openapi.json")
    schemathesis.openapi.from_dict(api).validate()
    assert all(jsonschema_rs.meta.is_valid(schema) for schema in api["components"]["schemas"].values())


def test_every_refusal_of_the_ledgers_is_a_listed_code(gateway):
    table = (ROOT / "docs/engineer/ledger.md").read_text().partition("## Refusals")[2].partition("\n## ")[0]
    documented = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|[^|]+", table, re.MULTILINE)))) - {"code"}
    assert len(documented) >= 25
    assert documented <= set(gateway.ok("GET", "/openapi.json")["components"]["schemas"]["Code"]["anyOf"][0]["enum"])


def test_the_description_is_whole_and_no_parameter_may_be_null(gateway):
    api = gateway.ok("GET", "/openapi.json")
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(api))) <= api["components"]["schemas"].keys()
    for operation in (operation for methods in api["paths"].values() for operation in methods.values()):
        assert all(response.get("description") for response in operation["responses"].values()), operation
        assert '"null"' not in json.dumps([each["schema"] for each in operation.get("parameters", [])]), operation


def test_the_gateway_keeps_to_its_description(new_lab, tmp_path):
    # A cluster of its own, since this writes under any name.
    gateway = new_lab().dev().gateway()
    paths = gateway.ok("GET", "/openapi.json")["paths"]
    options = {
        "--checks": CHECKS,
        "--header": f"Authorization: {gateway.bearer}",
        # These streams never end.
        "--exclude-path-regex": "^/v1/(blocks|events/stream)$",
        "--phases": "coverage,fuzzing",
        "--max-examples": 15,
        "--seed": 1,
        "--generation-database": "none",
        "--workers": 1,
        "--request-timeout": 60,
        "--max-redirects": 0,
        "--suppress-health-check": "all",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{gateway.url}/openapi.json"]
    report = succeeds(run(*command, *(word for pair in options.items() for word in pair), cwd=tmp_path, timeout=600))
    assert re.search(rf"Tested: {sum(map(len, paths.values())) - 2}\b", report), report


def departures(gateway, schema, value):
    components = gateway.ok("GET", "/openapi.json")["components"]
    validator = jsonschema_rs.Draft202012Validator({"$ref": f"#/components/schemas/{schema}", "components": components})
    return [error.message for error in validator.iter_errors(value)]


def test_the_status_of_an_unreachable_replica_is_as_described(new_lab):
    gateway = new_lab().init().gateway("--timeout", "100ms")
    status = gateway.ok("GET", "/v1/status")
    assert [replica["reachable"] for replica in status["replicas"]] == [False] * 4
    assert departures(gateway, "Status", status) == []


def test_a_streamed_block_is_as_described(gateway):
    height = gateway.ok("POST", "/v1/log", {"record": {"hex": "ff"}})["height"]
    with gateway.blocks(f"?from={height}") as events:
        assert departures(gateway, "Block", next(events)["data"]) == []


def test_real_receipts_and_what_they_prove_are_as_described(new_lab):
    lab = new_lab().dev()
    gateway = lab.gateway()
    payer, payee = lab.funded_account(100), gateway.open_account()
    writes = [("/v1/transfers", transfer(payer, payee, "60")) for _ in range(2)] + [("/v1/log", {"record": "a"})]
    answers = [gateway.send("POST", f"{path}?receipt=true", body).json() for path, body in writes]
    assert departures(gateway, "Problem", answers[1]) == []
    anchored = f"/v1/requests/{answers[0]['request']}/receipt?from_header={answers[2]['height']}"
    receipts = [answer["receipt"] for answer in answers] + [gateway.ok("GET", anchored)]
    lab.admin("admin", "set-mode", "paxos")
    receipts.append(gateway.ok("GET", f"/v1/accounts/{payee}?receipt=true")["receipt"])
    assert (len(receipts[3]["anchor"]["path"]) > 0, len(receipts[4]["changes"])) == (True, 1)
    for receipt in receipts:
        assert departures(gateway, "Receipt", receipt) == []
        assert departures(gateway, "Verdict", gateway.ok("POST", "/v1/verify", receipt)) == []
        assert departures(gateway, "Receipt", {**receipt, "note": "paid"})
    assert departures(gateway, "ReceiptOrAnswer", answers[0]) == []


def test_the_answers_of_a_working_ledger_are_as_described(shared, gateway):
    """Generated requests seldom name an account that exists, so they mostly get errors."""
    api = schemathesis.openapi.from_dict(gateway.ok("GET", "/openapi.json"))

    def checked(method, route, body=None, query="", **parts):
        response = gateway.send(method, route.format(**parts) + query, body)
        assert response.status_code == 200, response.text
        api[route][method].validate_response(response)
        return response.json()

    payer, payee = shared.funded_account(100), gateway.open_account(metadata={"desk": "7"})
    hold, payment = transfer(payer, payee, "30", hold_ms=60_000), transfer(payer, payee, "5", metadata={"a": "b"})
    held = checked("POST", "/v1/transfers", hold)
    reference, first = held["result"]["ref"], held["height"]
    checked("GET", "/v1/refs/{reference}", query="?receipt=true", reference=reference)
    checked("POST", "/v1/refs/{reference}/post", {"amount": "10"}, reference=reference)
    checked("POST", "/v1/refs/{reference}/reverse", {"id": fresh("back")}, reference=reference)
    batch = checked("POST", "/v1/batch/transfers", [payment, transfer(payer, payee, "500"), {}])
    assert [item["status"] for item in batch["results"]] == [200, 422, 422]
    checked("GET", "/v1/transfers/{id}", query="?receipt=true", id=payment["id"])
    for part in ("", "/payee", "/history", "/statement"):
        checked("GET", "/v1/accounts/{name}" + part, query="?receipt=true", name=payee)
    checked("GET", "/v1/accounts")
    checked("GET", "/v1/events", query="?limit=20")
    checked("GET", "/v1/assets/{name}", name="EUR")
    checked("GET", "/v1/requests/{id}", id=batch["results"][1]["request"])
    (record,) = checked("POST", "/v1/batch/log", [{"record": "a"}])["results"]
    checked("GET", "/v1/log/{number}", number=record["result"]["number"])
    for height in range(first, record["height"] + 1):
        checked("GET", "/v1/blocks/{height}", height=height)
