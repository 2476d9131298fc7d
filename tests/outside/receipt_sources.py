"""Real receipts, and the cluster files to check them with, from clusters that change and are recovered."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from api import Gateway, fresh, transfer
from lab import QUORATE, Lab, eventually, run, succeeds

Table = dict[str, Any]


@dataclass
class Sources:
    """By name: each receipt or whole answer, and the text of each cluster file."""

    receipts: dict[str, Table]
    files: dict[str, str]
    paxos_key: Path


def gather(shared: Lab, gateway: Gateway, changing: Lab, recovered: Lab) -> Sources:
    sources = Sources({}, {"pbft": shared.file.read_text()}, changing.folder / "node-0/key.pem")
    from_gateway(sources.receipts, shared, gateway)
    from_changes(sources, changing, recovered.folder / "backup")
    from_recovery(sources, recovered)
    return sources


def from_gateway(receipts: dict[str, Table], lab: Lab, gateway: Gateway) -> None:
    payer, payee = lab.funded_account(100), gateway.open_account()

    def pay(amount=1, **more):
        return gateway.send("POST", "/v1/transfers?receipt=true", transfer(payer, payee, amount, **more)).json()

    def add(headers):
        return gateway.ok("POST", f"/v1/kv/{payer}/add?receipt=true", {"amount": 1}, headers=headers)["receipt"]

    once = {"Idempotency-Key": fresh("once")}
    receipts["answer"], receipts["error"], receipts["first try"] = pay(memo="rent"), pay(1000), add(once)
    receipts["payment"], receipts["refusal"] = receipts["answer"]["receipt"], receipts["error"]["receipt"]
    receipts["hold"] = pay(hold_ms=600_000)["receipt"]
    receipts["long form"] = pay(metadata={"order": "Zoë’s"})["receipt"]  # noqa: RUF001
    receipts["retry"] = add(once)
    later = receipts["retry"]["header"]["height"]
    receipts["anchor"] = gateway.ok("GET", f"/v1/requests/{receipts['answer']['request']}/receipt?from_header={later}")
    assert receipts["retry"]["ran_at"] < later
    assert receipts["anchor"]["anchor"]["path"]
    assert receipts["refusal"]["results"][0]["code"] == "overdraft"
    assert "ffffffff" in receipts["long form"]["request"]["operations"][0]["hex"]


def proved(lab: Lab, *words: object) -> Table:
    file = lab.folder / fresh("receipt")
    succeeds(lab.cli(*(words or ("kv", "put", "key", "value")), "--receipt", file))
    return json.loads(file.read_text())


def await_all_in(lab: Lab, epoch: int) -> None:
    def settled() -> bool:
        reports = json.loads(lab.cli("status", "--json").stdout)["replicas"]
        return all(each.get("epoch") == epoch and each["voting"] and not each["hindrance"] for each in reports)

    eventually(f"every replica votes in epoch {epoch}", settled)


def from_changes(sources: Sources, lab: Lab, backup: Path) -> None:
    receipts, files = sources.receipts, sources.files
    lab.init("--mode", "paxos", "--replicas", 4)
    for replica in range(4):
        lab.start(replica)
    files["paxos"], receipts["paxos"] = lab.file.read_text(), proved(lab)
    lab.admin("backup", "save", backup)
    receipts["after the backup"] = proved(lab)

    lab.admin("admin", "set-rules", "--clock-bound", "20s")
    await_all_in(lab, 1)
    files["new rules"] = lab.file.read_text()
    lab.admin("admin", "set-mode", "pbft")
    await_all_in(lab, 2)
    files["new mode"], receipts["new mode"] = lab.file.read_text(), proved(lab)

    # The rotated key is one that has signed, so too few signers of that receipt still vote.
    signer = receipts["new mode"]["signatures"][-1]["replica"]
    succeeds(run(QUORATE, "keygen", lab.folder / "new.pem", "--name", "Zoë Bank"))
    lab.admin("admin", "rotate-key", signer, lab.folder / "new.card")
    lab.kill(signer)
    lab.start(signer, "--key", lab.folder / "new.pem")
    await_all_in(lab, 3)
    files["new key"], receipts["new key"] = lab.file.read_text(), proved(lab)
    receipts["renewed"] = proved(lab, "request", receipts["paxos"]["request"]["id"])
    lab.admin("admin", "retire")
    files["retired"] = lab.file.read_text()
    assert "[[retirement]]" in files["retired"]


def from_recovery(sources: Sources, lab: Lab) -> None:
    folder, backup, old = lab.folder, lab.folder / "backup", lab.folder / "old.toml"
    old.write_text(sources.files["paxos"])
    succeeds(run(QUORATE, "keygen", folder / "node.pem", "--peers", f"127.0.0.1:{lab.base_port()}"))
    for key in (lab.admin_key, lab.client_key):
        succeeds(run(QUORATE, "keygen", key))
    cards = ("--replica", "node.card", "--admin", "admin.card", "--client", "client.card")
    succeeds(run(QUORATE, "genesis", lab.file, *cards, "--from-backup", backup, "--old-cluster", old, cwd=folder))
    node = ("node-0", "--cluster", lab.file, "--key", folder / "node.pem", "--from-backup", backup)
    succeeds(run(QUORATE, "node", "init", *node, cwd=folder))
    lab.start(0)
    sources.files["recovered"], sources.receipts["recovered"] = lab.file.read_text(), proved(lab)
    sources.receipts["inherited"] = proved(lab, "request", sources.receipts["paxos"]["request"]["id"])
