"""The npm package, from its tarball, against real gateways. Most assertions are in sdk/typescript/test."""

import re
from collections.abc import Iterator

import pytest

from api import fresh
from guests import probe
from lab import QUORATE, run, succeeds
from typescript import TOOLS, access, node_test, party, project

# Where the package's name for a schema is not the gateway's.
RENAMED = {"Event": "LedgerEvent", "Operation": "BlockOperation", "Statement": "History", "StatementPage": "Statement"}


@pytest.fixture
def parties(shared):
    north, south, asset = party(shared), party(shared), fresh("GOLD").replace("-", "")
    shared.admin("admin", "register-asset", asset, "--scale", 2, "--issuer", north["key"], "--cap", 2**100 + 1)
    return {"north": north, "south": south, "asset": asset, "stem": fresh("typescript"), "cluster": shared.file}


@pytest.fixture(scope="module")
def api(gateway):
    return gateway.ok("GET", "/openapi.json")


def test_every_method_and_route(shared, parties, api):
    def query(operation):
        return [each["name"] for each in operation.get("parameters", []) if each["in"] == "query"]

    paths = {path: {method: query(it) for method, it in methods.items()} for path, methods in api["paths"].items()}
    module = fresh("probe")
    shared.admin("admin", "deploy", module, probe("c"))
    node_test("client.test.mjs", paths=paths, module=module, **parties)


def test_only_a_payment_looks_like_one(parties):
    node_test("proofs.test.mjs", **parties)


def test_errors_say_whether_a_write_ran(new_lab):
    lab = new_lab().init("--replicas", 1)
    lab.start(0)
    patient, hasty = access(lab.gateway()), access(lab.gateway("--timeout", "1s"))
    node_test("errors.test.mjs", patient=patient, hasty=hasty, replica=lab.replicas[0].pid)


def test_streams(shared, new_lab):
    north, south = party(shared), {"account": shared.funded_account(1)}
    target = ["--cluster", shared.file, "--timeout", "40s", "--key"]
    node_test(
        "streams.test.mjs",
        north=north,
        south=south,
        # A reserved port, so that nothing takes it while the gateway is down.
        listen=f"127.0.0.1:{new_lab().base_port()}",
        gateway=[QUORATE, "gateway", *target, north["key_file"]],
        revoke=[QUORATE, "admin", "revoke", north["key"], *target, shared.admin_key],
    )


def fields(schema, schemas) -> Iterator[str]:
    """Of all its variants."""
    if "$ref" in schema:
        yield from fields(schemas[schema["$ref"].rpartition("/")[2]], schemas)
    yield from schema.get("properties", {})
    for part in schema.get("allOf", []) + schema.get("oneOf", []):
        yield from fields(part, schemas)


def test_its_types_compile_and_have_the_fields_of_the_schemas(api):
    schemas = api["components"]["schemas"]
    declared = (project() / "node_modules/quorate/dist/gateway/types.d.ts").read_text()
    names = set(re.findall(r"^export (?:interface|type) (\w+)", declared, re.MULTILINE)) - {"Bytes", "Receipt"}
    lines = ['import type * as T from "quorate";', "type Fields<Of> = Of extends unknown ? keyof Of : never;"]
    for name, schema in schemas.items():
        if (ours := RENAMED.get(name, name)) in names and (found := set(fields(schema, schemas))):
            lines.append(f"export const {ours}: Record<Fields<T.{ours}>, 0> = {dict.fromkeys(found, 0)};")
    assert len(lines) > 25
    (project() / "schemas.mts").write_text("\n".join(lines))
    options = ("--noEmit", "--strict", "--module", "nodenext", "--target", "es2022")
    succeeds(run(TOOLS / "tsc", *options, "types.mts", "schemas.mts", cwd=project()))
