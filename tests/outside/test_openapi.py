"""Requests generated from /openapi.json, valid and not, get no server error and only answers that it describes."""

import re
import sys

import jsonschema_rs

from lab import run, succeeds

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_the_gateway_keeps_to_its_description(new_lab, tmp_path):
    # A cluster of its own, since this writes under any name.
    gateway = new_lab().dev().gateway()
    paths = gateway.ok("GET", "/openapi.json")["paths"]
    options = {
        "--checks": CHECKS,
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
