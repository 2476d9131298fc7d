"""`status`, the gateway and its page give one judgement of health, and name the replica or the key at fault."""

import json

import pytest
from playwright.sync_api import expect

import browser
from browser import PHONE, assert_fits
from lab import eventually, fails, run, succeeds

chromium, visit = browser.chromium, browser.visit

# Preloaded into a replica, whose syncs then wait for as long as STALL_FILE exists.
STALL = """
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int stalled(long call, int file) {
    while (access(getenv("STALL_FILE"), F_OK) == 0) usleep(10000);
    return (int)syscall(call, file);
}
int fsync(int file) { return stalled(SYS_fsync, file); }
int fdatasync(int file) { return stalled(SYS_fdatasync, file); }
"""
TONES = {"healthy": "good", "degraded": "warn", "stuck": "bad"}


def faults_in(status):
    return {replica["id"]: replica["fault"] for replica in status["replicas"] if replica["fault"]}


def agreed(lab, gateway, page, health, sick):
    """Wait until all give this judgement in the same words, and return them with each sick replica's reason."""

    def agreement():
        status = json.loads(lab.cli("status", "--json").stdout)
        verdict, faults = status["verdict"], faults_in(status)
        if (status["health"], set(faults)) != (health, sick):
            return None
        served, printed = gateway.ok("GET", "/v1/status"), lab.cli("status").stdout
        rows = {line.split()[0]: line for line in printed.splitlines()}
        marks = [f"Replica {replica}: {why}" for replica, why in faults.items()]
        return (
            (served["health"], served["verdict"], faults_in(served)) == (health, verdict, faults)
            and verdict in printed
            and all(why in rows[str(replica)] for replica, why in faults.items())
            and page.locator(f"#health.{TONES[health]} strong").all_text_contents() == [verdict]
            and page.locator("#members .fault").all_text_contents() == marks
            and (verdict, faults)
        )

    return eventually(f"all say that the cluster is {health}, with faults at {sick}", agreement)


@pytest.fixture
def stalling(new_lab, tmp_path):
    """A cluster, and for each replica the file that stalls its syncs."""
    lab, library = new_lab().init(), tmp_path / "stall.so"
    succeeds(run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library, stdin=None, input=STALL))
    switches = [tmp_path / f"stall-{replica}" for replica in range(4)]
    for replica, switch in enumerate(switches):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LD_PRELOAD", str(library))
            patch.setenv("STALL_FILE", str(switch))
            lab.start(replica)
        # A stalled replica could not stop.
        lab.callback(switch.unlink, missing_ok=True)
    return lab, switches


def test_stalled_syncs_mark_their_replicas_until_they_finish(stalling, visit):
    lab, switches = stalling
    gateway = lab.gateway()
    page = visit(gateway)
    assert agreed(lab, gateway, page, "healthy", set())[0] == "The cluster survives 1 more fault."

    switches[3].touch()
    gateway.ok("POST", "/v1/log", {"record": "three voters are enough"})
    verdict, faults = agreed(lab, gateway, page, "degraded", {3})
    assert "a sync of its vote store has not finished" in faults[3]
    assert verdict == f"The cluster survives no more faults. Replica 3: {faults[3]}."

    switches[2].touch()
    write = run(lab.program, "kv", "put", "k", "v", "--cluster", lab.file, "--key", lab.client_key, "--timeout", "1s")
    assert "no quorum" in fails(write, 3)
    verdict, faults = agreed(lab, gateway, page, "stuck", {2, 3})
    assert verdict.startswith("The cluster is stuck, so nothing can be written.")
    assert all(f"Replica {replica}: a sync of its vote store" in verdict for replica in faults)
    page.set_viewport_size(PHONE)
    assert_fits(page)

    for switch in switches[2:]:
        switch.unlink()
    gateway.ok("POST", "/v1/log", {"record": "it writes again"})
    agreed(lab, gateway, page, "healthy", set())


def test_a_replica_that_signed_twice_counts_as_a_fault(new_lab, visit):
    lab = new_lab().init("--testnet")
    for replica in range(4):
        lab.start(replica, *(["--byzantine", "double-vote"] if replica == 2 else []))
    gateway = lab.gateway()

    def accused():
        gateway.ok("POST", "/v1/log", {"record": "vote on this"})
        return gateway.ok("GET", "/v1/evidence")["evidence"]

    assert {charge["culprit"] for charge in eventually("it is accused", accused)} == {2}
    page = visit(gateway)
    verdict, _ = agreed(lab, gateway, page, "degraded", {2})
    assert verdict.startswith("The cluster survives no more faults. Replica 2: it has been proved to sign twice")
    expect(page.locator("#evidence")).to_contain_text("replica 2 signed two different")
    expect(page.locator("#evidence")).to_contain_text(lab.public_key(lab.folder / "node-2/key.pem"))


def test_a_key_with_no_rights_is_named_and_no_replica_is_blamed(shared, visit, tmp_path):
    key = tmp_path / "stranger.pem"
    public = succeeds(run(shared.program, "keygen", key)).strip()
    gateway, advice = shared.gateway(key=key), f"The key {public} may not use the cluster"
    page = visit(gateway, failures="403")
    expect(page.locator("#health.bad")).to_contain_text(advice)
    expect(page.locator(".down")).to_have_count(0)
    assert "quorum" not in page.locator("main").inner_text()

    printed = shared.cli("status", key=key)
    assert (printed.returncode, advice in printed.stdout) == (1, True)
    status = gateway.ok("GET", "/v1/status")
    assert (status["health"], status["stuck"], advice in status["verdict"]) == ("unknown", None, True)
    expect(visit(gateway, "accounts", failures="403").get_by_role("alert")).to_contain_text(advice)

    shared.admin("admin", "grant", public, "--read", "kv")
    expect(page.locator("#health")).to_contain_text("The cluster survives")
