"""Requests generated from /openapi.json, valid and not, get no server error and only answers that it describes."""

import json
import re
import sys

import jsonschema_rs

from lab import run, succeeds

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"

# Generated clients name their methods after these, and each comes from the name of a function.
KEPT_OPERATIONS = {
    "accept_offer": "post /v1/refs/{reference}/accept",
    "account": "get /v1/accounts/{name}",
    "accounts": "get /v1/accounts",
    "add": "post /v1/kv/{key}/add",
    "append": "post /v1/log",
    "asset": "get /v1/assets/{name}",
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
        # That stream never ends.
        "--exclude-path": "/v1/blocks",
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
    assert re.search(rf"Tested: {sum(map(len, paths.values())) - 1}\b", report), report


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
