"""A cluster on separate hosts, founded and run by the manual's own commands."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from hosts import Host, Network, documented
from lab import eventually, fails, stop

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")

CEREMONY, CHANGES, BACKUP = (f"operator/{page}.md" for page in ("ceremony", "changes", "backup"))
# Each line of `acknowledged` is a count that the cluster has returned.
LOAD = "bash -c 'until [ -e stop ]; do quorate kv add n 1 --key app.pem --timeout 60s >>acknowledged || exit; done'"


@pytest.fixture
def network(tmp_path: Path) -> Iterator[Network]:
    with Network(tmp_path) as made:
        yield made


def as_on(host: Host, page: str, start: str) -> str:
    return documented(page, start).replace("north", host.name).replace("North", host.name.title())


def found(office: Host, parties: list[Host]) -> str:
    """Steps 1 to 3 of the ceremony. It gives the fingerprint."""
    for party in parties:
        party.do(as_on(party, CEREMONY, "quorate keygen north.pem"))
        party.send(f"{party.name}.card", office)
    for admin in ("ann", "ben", "cat"):
        office.do(documented(CEREMONY, "quorate keygen ann.pem").replace("ann", admin).replace("Ann", admin.title()))
    office.do(documented(CEREMONY, "quorate keygen app.pem") + ";" + documented(CEREMONY, "quorate genesis"))
    office.send("cluster.toml", *parties)
    [fingerprint] = {
        json.loads(it.do(documented(CEREMONY, "quorate fingerprint") + " --json"))["fingerprint"] for it in parties
    }
    return str(fingerprint)


def prepare(host: Host, fingerprint: str, flags: str = "") -> None:
    host.do(as_on(host, CEREMONY, "quorate node init").replace("FINGERPRINT", fingerprint) + flags)


def doctor(host: Host, flags: str = "") -> dict[str, dict[str, str]]:
    report = json.loads(host.try_to(as_on(host, CEREMONY, "quorate doctor") + " --json" + flags).stdout)
    return {check["check"]: check for check in report["checks"]}


def verdicts(host: Host, flags: str = "") -> dict[str, str]:
    """Of the checks of the network that are not ok."""
    checks = doctor(host, flags).items()
    others = ("fsync", "socket buffers", "free space", "clock", "cluster file")
    return {name: check["verdict"] for name, check in checks if check["verdict"] != "ok" and name not in others}


def metrics(host: Host) -> str:
    fetch = "exec 3<>/dev/tcp/127.0.0.1/7102; printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"
    return host.try_to(fetch).stdout


def await_whole(*hosts: Host) -> None:
    wanted = ("quorate_voters_heard 4\n", "quorate_ready 1\n", 'quorate_duty{duty="voter"} 1\n')
    for host in hosts:
        eventually(f"{host.name} hears every voter", lambda host=host: all(line in metrics(host) for line in wanted))


def test_four_organisations_lose_nothing(network: Network) -> None:
    names = {
        "north.example.org": ["10.0.0.10"],
        "south.example.org": ["10.0.0.11", "fd00::11"],
        "east.example.org": ["10.0.0.12", "fd00::12"],
        "west.example.org": ["10.0.0.13"],
        "fifth.example.org": ["10.0.0.14"],
    }
    # The lowest id is behind NAT, where no peer can dial it.
    north, router = network.behind_nat("north", "10.0.0.10")
    south, east, west, fifth = (
        network.host(it, *names[f"{it}.example.org"]) for it in ("south", "east", "west", "fifth")
    )
    office = network.host("office", "10.0.0.20")
    parties = [north, south, east, west]
    for host in (*parties, fifth, office):
        host.resolve(names)
    # South and east have only IPv6 between them.
    south.do("ip route add unreachable 10.0.0.12")
    east.do("ip route add unreachable 10.0.0.11")
    # West's data is a volume of its own.
    west.do("mkdir volume; mount -t tmpfs -o size=4g volume volume; mkdir volume/lost+found")

    fingerprint = found(office, parties)
    office.send("cluster.toml", fifth)
    for party in parties:
        prepare(party, fingerprint, " --data volume" if party is west else "")
    replicas = {party: party.start(as_on(party, CEREMONY, "quorate run")) for party in parties[1:]}
    eventually("three vote", lambda: office.try_to(documented(CEREMONY, "quorate status")).returncode == 0)
    assert verdicts(north) == {"inbound": "warn"}
    replicas[north] = north.start(as_on(north, CEREMONY, "quorate run"))
    await_whole(*parties)
    assert 'replica 1 ("South Bank")' in south.log()
    assert "peers on [::]:7100" in south.log()
    assert verdicts(south) == {"replica 0": "warn"}

    load = office.start(LOAD)
    acknowledged = office.folder / "acknowledged"

    def writes_go_on() -> None:
        def count() -> int:
            assert load.poll() is None, office.log()
            return len(acknowledged.read_text().split()) if acknowledged.exists() else 0

        goal = count() + 3
        eventually("writes go on", lambda: count() >= goal)

    def status() -> list[dict[str, Any]]:
        return list(json.loads(office.try_to(documented(CEREMONY, "quorate status") + " --json").stdout)["replicas"])

    # Clients cannot reach the leader either, until its ports are forwarded.
    writes_go_on()
    assert not status()[0]["reachable"]
    router.do("nft add rule nat before iifname eth0 udp dport 7100-7101 dnat to 192.168.0.2")
    eventually("the forward works", lambda: status()[0]["reachable"])
    office.do(documented(BACKUP, "quorate backup save monday"))
    office.send("monday.backup", west)

    # An address changes under the same name.
    west.do("ip address del 10.0.0.13/24 dev eth0; ip address add 10.0.0.33/24 dev eth0")
    for host in (*parties, fifth, office):
        host.resolve({**names, "west.example.org": ["10.0.0.33"]})
    eventually("clients find it", lambda: status()[3]["reachable"])
    await_whole(*parties)
    writes_go_on()

    # A member is replaced, and nobody is sent a new cluster file.
    fifth.do(as_on(fifth, CEREMONY, "quorate keygen north.pem"))
    fifth.send("fifth.card", office)
    for step in (
        "propose change.toml replace",
        "show",
        "approve change.toml --key ann",
        "approve change.toml --key ben",
        "submit",
    ):
        office.do(documented(CHANGES, f"quorate admin {step}"))
    prepare(fifth, fingerprint)
    fifth.start(as_on(fifth, CEREMONY, "quorate run"))
    wanted = ["North Bank", "South Bank", "West Bank", "Fifth Bank"]
    eventually("it has taken over", lambda: [replica["name"] for replica in status()] == wanted)
    eventually("the old member knows", lambda: verdicts(east) == {"member": "fail"})
    stop(replicas[east])
    members = [north, south, west, fifth]
    await_whole(*members)
    writes_go_on()

    # A host is cut off.
    network.switch.do("ip link set north-nat down")
    writes_go_on()
    network.switch.do("ip link set north-nat up")
    await_whole(*members)

    # A backup is restored, onto the volume.
    stop(replicas[west])
    west.do("mount -o remount,ro volume")
    assert "read-only file system" in fails(west.try_to(as_on(west, CEREMONY, "quorate run")), 1)
    west.do("mount -o remount,rw volume")
    restore = "quorate backup restore monday.backup north/node.toml"
    assert "has retired" in fails(west.try_to(as_on(west, BACKUP, restore)))
    west.do(as_on(west, BACKUP, f"{restore} --trust"))
    west.start(as_on(west, CEREMONY, "quorate run"))
    await_whole(*members)
    network.switch.do("ip link set south down")
    writes_go_on()

    (office.folder / "stop").touch()
    assert load.wait() == 0, office.log()
    counts = acknowledged.read_text().split()
    assert counts == [str(count + 1) for count in range(len(counts))]
    assert office.do("quorate kv get n --key app.pem --timeout 60s").strip() == counts[-1]


def test_doctor_fails_a_host_that_cannot_work(network: Network) -> None:
    parties = [network.host(name, f"10.0.0.{10 + n}") for n, name in enumerate(("north", "south", "east", "west"))]
    for party in parties:
        party.resolve({f"{it.name}.example.org": [f"10.0.0.{10 + n}"] for n, it in enumerate(parties)})
    fingerprint = found(network.host("office"), parties)
    for party in parties:
        prepare(party, fingerprint)
    north = parties[0]
    for party in parties[1:]:
        party.start(as_on(party, CEREMONY, "quorate run"))
    eventually("the others have started", lambda: all("quorate_voters_heard 3" in metrics(it) for it in parties[1:]))
    assert verdicts(north) == {}
    for address in ("north.example.org:7100", "10.0.0.99:7100"):
        assert verdicts(north, f" --peer-listen {address}") == {"address": "fail"}
    north.do("ip link set eth0 mtu 1200")
    assert verdicts(north)["MTU"] == "fail"
