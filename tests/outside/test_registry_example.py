"""examples/registry.rs: an application of one's own gets permissions, receipts, audit and the gateway."""

import json

from api import PATIENCE, fresh, problem
from lab import QUORATE, REGISTRY, Lab, fails, run, stop, succeeds


def call(lab, command, *options, key=None):
    return lab.cli("call", 100, command, *options, key=key)


def test_a_name_belongs_to_the_first_key_that_claims_it(registry):
    name, rival = fresh("shop"), registry.new_key("--write", 100)
    assert "nobody holds" in fails(call(registry, f"resolve {name}"))
    assert "claimed" in succeeds(call(registry, f"claim {name} first"))
    assert registry.public_key(registry.client_key) in fails(call(registry, f"claim {name} second", key=rival))
    assert succeeds(call(registry, f"resolve {name}", key=rival)) == "first\n"
    succeeds(call(registry, f"release {name}"))
    succeeds(call(registry, f"claim {name} second", key=rival))
    assert succeeds(call(registry, f"resolve {name}")) == "second\n"


def test_a_read_only_key_may_resolve_but_not_claim(registry):
    name, free, reader = fresh("shop"), fresh("shop"), registry.new_key("--read", 100)
    succeeds(call(registry, f"claim {name} here"))
    assert succeeds(call(registry, f"resolve {name}", key=reader)) == "here\n"
    assert "no permission to write" in fails(call(registry, f"claim {free} there", key=reader))
    assert "nobody holds" in fails(call(registry, f"resolve {free}"))


def test_its_receipt_verifies_even_without_the_application(registry, tmp_path):
    succeeds(call(registry, f"claim {fresh('shop')} here", "--receipt", tmp_path / "claim.json"))
    for program in (registry.program, QUORATE):
        assert "Verified" in succeeds(run(program, "verify", tmp_path / "claim.json", "--cluster", registry.file))


def test_the_gateway_carries_its_operations_and_refusals(registry):
    gateway, name, route = registry.gateway(), fresh("shop"), "/v1/applications/100"
    assert problem(gateway.send("POST", route, {"operation": f"resolve {name}"})) == (422, "unknown_name")
    assert gateway.result("POST", route, {"operation": f"claim {name} here"}) == {"value": "claimed"}
    assert gateway.result("POST", route, {"operation": f"resolve {name}"}) == {"value": "here"}


def test_only_a_program_with_the_application_can_replay_its_chain(registry, tmp_path):
    with Lab(tmp_path, registry.program) as lab:
        succeeds(lab.dev().cli("kv", "put", "both", "replay this"))
        succeeds(call(lab, "claim shop here"))
        succeeds(call(lab, "claim cafe there"))
        succeeds(lab.cli("export", tmp_path / "chain.bin"))
    audit = ("audit", tmp_path / "chain.bin", "--cluster", lab.file)
    assert "Replay gives the same results" in succeeds(run(registry.program, *audit))
    assert "block 1 needs version 1 of application 100" in fails(run(QUORATE, *audit))


def test_it_passes_the_simulator():
    assert json.loads(succeeds(run(REGISTRY, "sim", "--seeds", "0..4", "--json")))["runs"] == 4


def test_a_running_cluster_gains_it_only_once_the_admins_upgrade_and_an_old_program_then_stops(new_lab):
    lab = new_lab().init()
    for replica in range(4):
        lab.start(replica)
    lab.program = REGISTRY
    for replica in range(3):
        stop(lab.replicas[replica])
        lab.start(replica)
        assert "no application 100" in fails(call(lab, "claim shop here"))
    refusal = fails(lab.cli("admin", "upgrade", key=lab.admin_key))
    assert "replica 3 lacks version 1 of application 100" in refusal

    assert "version 1 of application 100" in lab.admin("admin", "upgrade", "--force")
    assert "claimed" in succeeds(call(lab, "claim shop here"))
    assert lab.replicas[3].wait(PATIENCE) == 2
    assert "which this program lacks" in fails(run(QUORATE, "run", lab.folder / "node-3/node.toml"), 2)
    lab.start(3)
    lab.kill(0)
    assert succeeds(call(lab, "resolve shop")) == "here\n"
    assert "like that already" in fails(lab.cli("admin", "upgrade", key=lab.admin_key))
