#!/usr/bin/env python3
"""Pay through a Quorate gateway, and check the receipt against cluster.toml without trusting the gateway.

    pip install blake3 pynacl
    pay.py --cluster cluster.toml pay alice shop 250 --id invoice-17 --save paid.json
    pay.py --cluster cluster.toml check paid.json

It exits with 0 only if a receipt proves that the money moved.
It follows docs/engineer/receipts.md, and numbers its steps alike.
"""

import argparse
import io
import json
import os
import re
import sys
import tomllib
from dataclasses import dataclass
from http.client import HTTPException
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from blake3 import blake3
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

Table = dict[str, Any]

LEDGER, TRANSFER = 3, 1
KEPT_CHANGES = 256
MODES = ["pbft", "paxos"]
STANDINGS = ["posted", "held", "voided", "expired", "offered", "posted in part"]
LONG_FORM = "ffffffff"
MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "day": 86_400_000, "days": 86_400_000}


class NotProvenError(Exception):
    """Why the payment cannot be taken as made."""


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise NotProvenError(f"the receipt proves nothing: {otherwise}")


def only(table: Table, fields: str) -> Table:
    """Nothing vouches for a field that is not hashed, so none may come along."""
    require(table.keys() <= set(fields.split()), f"it has a field other than {fields}")
    return table


def uint(value: int, size: int) -> bytes:
    require(type(value) is int, f"{value!r} is not an integer")
    return value.to_bytes(size, "little")


def fixed(text: str, size: int = 32) -> bytes:
    require(len(raw := bytes.fromhex(text)) == size, f"{text!r} is not {size} bytes")
    return raw


def blob(raw: bytes) -> bytes:
    return uint(len(raw), 4) + raw


def listed(items: list[bytes]) -> bytes:
    return uint(len(items), 4) + b"".join(items)


def option(raw: bytes | None) -> bytes:
    return b"\0" if raw is None else b"\1" + raw


def optional_digest(text: str | None) -> bytes:
    return option(None if text is None else fixed(text))


def digest(domain: int, *parts: bytes) -> bytes:
    return blake3(bytes([domain]) + b"".join(parts), key=b"quorate digests, format 1".ljust(32)).digest()


def require_signature(key: str, message: bytes, signature: str, whose: str) -> None:
    try:
        VerifyKey(fixed(key)).verify(message, fixed(signature, 64))
    except BadSignatureError:
        require(False, f"the signature of {whose} is false")


def key_set(texts: list[str]) -> bytes:
    require(len(keys := {fixed(text) for text in texts}) == len(texts), "a key is listed twice")
    return listed(sorted(keys))


def members(replicas: list[Table], *, learners: bool) -> dict[int, str]:
    return {each["id"]: each["key"] for each in replicas if each.get("learner", False) is learners}


def encode_members(replicas: list[Table]) -> bytes:
    groups = [members(replicas, learners=learners) for learners in (False, True)]
    require(len(groups[0] | groups[1]) == len(replicas), "a replica is listed twice, or is malformed")
    require(len({fixed(each["key"]) for each in replicas}) == len(replicas), "two replicas have one key")
    return b"".join(listed([uint(i, 2) + fixed(key) for i, key in sorted(group.items())]) for group in groups)


def encode_versions(versions: list[Table]) -> bytes:
    found = {only(each, "application version")["application"]: each["version"] for each in versions}
    require(len(found) == len(versions), "an application has two versions")
    return listed([uint(application, 2) + uint(version, 4) for application, version in sorted(found.items())])


def cluster_id(cluster: Table) -> bytes:
    genesis = fixed(cluster["nonce"]) + bytes([MODES.index(cluster["mode"]), cluster.get("testnet", False)])
    genesis += encode_members(cluster["replica"]) + key_set(cluster.get("admins", [])) + uint(cluster["threshold"], 2)
    genesis += encode_versions(cluster["versions"])
    genesis += option(None if cluster.get("open") else key_set(cluster.get("clients", [])))
    genesis += uint(cluster["rules"]["checkpoint_interval"], 8)
    for rule in ("clock_bound", "max_lifetime", "id_retention", "lease", "lease_margin", "rejoin_period"):
        terms = re.findall(r"(\d+)\s*([a-z]+)", cluster["rules"][rule])
        genesis += uint(sum(int(count) * MILLISECONDS[unit] for count, unit in terms), 8)
    old = cluster.get("origin")
    origin = None if old is None else fixed(old["cluster"]) + uint(old["height"], 8) + fixed(old["checkpoint"])
    return digest(3, genesis, option(origin))


def encode_charter(charter: Table) -> bytes:
    addresses = []
    for each in sorted(charter["replicas"], key=lambda each: each["id"]):
        require("learner" in only(each, "id key learner peers clients"), "a replica lacks `learner`")
        if (each.get("peers"), each.get("clients")) != (None, None):
            addresses.append(uint(each["id"], 2) + blob(each["peers"].encode()) + blob(each["clients"].encode()))
    start = uint(charter["number"], 8) + bytes([MODES.index(charter["mode"])]) + encode_members(charter["replicas"])
    admins = key_set(charter["admins"]) + uint(charter["threshold"], 2)
    end = encode_versions(charter["versions"]) + optional_digest(charter.get("extra"))
    return start + listed(addresses) + admins + end


def encode_result(result: Table) -> bytes:
    fields = {"done": [], "value": ["hex"], "refused": ["code", "reason"], "not_run": [], "forgotten": ["digest"]}
    only(result, " ".join(["status", *fields[result["status"]]]))
    tag = bytes([list(fields).index(result["status"])])
    match result["status"]:
        case "value":
            return tag + blob(bytes.fromhex(result["hex"]))
        case "refused":
            return tag + blob(result["code"].encode()) + blob(result["reason"].encode())
        case "forgotten":
            return tag + fixed(result["digest"])
    return tag


def encode_header(header: Table) -> bytes:
    only(header, "epoch height time batch requests results history next extra")
    start = b"".join(uint(header[field], 8) for field in ("epoch", "height", "time")) + fixed(header["batch"])
    end = optional_digest(header.get("next")) + optional_digest(header.get("extra"))
    return start + uint(header["requests"], 4) + fixed(header["results"]) + fixed(header["history"]) + end


@dataclass(frozen=True)
class Epoch:
    number: int
    start: int  # The last block before it.
    charter: Table


class Lineage:
    """A cluster's epochs from the genesis on. Only the keys of `pinned`, and of later ones, are trusted."""

    def __init__(self, file: Table) -> None:
        self.id = cluster_id(file)
        founders = [{"id": it["id"], "key": it["key"], "learner": it.get("learner", False)} for it in file["replica"]]
        admins = {"admins": file.get("admins", []), "threshold": file["threshold"]}
        charter = {"number": 0, "mode": file["mode"], "replicas": founders, "versions": file["versions"], **admins}
        self.epochs = [Epoch(0, file["origin"]["height"] if "origin" in file else 0, charter)]
        changes = [{name: part for name, part in it.items() if name != "extension"} for it in file.get("change", [])]
        if len(changes) >= KEPT_CHANGES and changes[0]["number"] > 1:
            oldest = changes.pop(0)
            self.epochs.append(Epoch(oldest["header"]["epoch"] + 1, oldest["header"]["height"], oldest))
        for number, change in enumerate(changes, start=self.epochs[-1].charter["number"] + 1):
            in_turn = change["number"] == number and change["header"]["epoch"] >= self.epochs[-1].number
            require(in_turn, f"the cluster file lacks change {number}")
            self.follow(change)
        self.pinned = self.epochs[-1].number

    def require_signed(self, header: Table, epoch: int, signatures: list[Table]) -> None:
        message = digest(16, self.id, uint(epoch, 8), encode_header(header))
        charter = next(each.charter for each in reversed(self.epochs) if each.number <= epoch)
        voters = members(charter["replicas"], learners=False)
        unused = {uint(i, 2): key for i, key in voters.items()}
        for each in signatures:
            signer = uint(only(each, "replica signature")["replica"], 2)
            require(signer in unused, f"replica {each['replica']} is no voter in epoch {epoch}, or signs twice")
            require_signature(unused.pop(signer), message, each["signature"], f"replica {each['replica']}")
        needed = max(len(voters) - 1, 0) // 3 + 1 if charter["mode"] == "pbft" else 1
        require(len(signatures) >= needed, f"it needs {needed} signers, and has {len(signatures)}")

    def follow(self, change: Table) -> None:
        """Check a change. One from before the newest epoch teaches nothing, but must be sound all the same."""
        header = only(change, "number mode admins threshold versions extra replicas header signatures")["header"]
        charter, newest = encode_charter(change), self.epochs[-1]
        require(fixed(header["next"]) == digest(14, charter), "a change is not the one that its header names")
        self.require_signed(header, header["epoch"], change["signatures"])
        if header["epoch"] >= newest.number:
            follows = change["number"] > newest.charter["number"] or charter == encode_charter(newest.charter)
            require(follows and header["height"] > newest.start, "a change is missing")
            self.epochs.append(Epoch(header["epoch"] + 1, header["height"], change))


def root(node: bytes, index: int, count: int, path: list[str]) -> bytes:
    uint(index, 8)
    require(index < count, "its place is outside the tree")
    siblings = [fixed(text) for text in path]
    while count > 1:
        if index % 2 or index + 1 < count:
            require(bool(siblings), "a Merkle path is too short")
            node = digest(1, siblings.pop(0), node) if index % 2 else digest(1, node, siblings.pop(0))
        index, count = index // 2, (count + 1) // 2
    require(not siblings, "a Merkle path is too long")
    return node


def verify(receipt: Table, cluster: Table) -> None:
    """Return only if enough voters whom the cluster file trusts vouch for the request and its results."""
    lineage = Lineage(cluster)
    only(receipt, "kind format cluster request ran_at results index path header anchor epoch signatures changes")
    require(receipt["kind"] == "receipt" and uint(receipt["format"], 1) == b"\1", "it is not a receipt in format 1")
    require(fixed(receipt["cluster"]) == lineage.id, "it is from another cluster")  # Step 1.

    request = only(receipt["request"], "id client nonce idempotent expiry operations signature")  # Step 2.
    operations = [only(each, "application hex") for each in request["operations"]]
    joined = b"".join(uint(each["application"], 2) + blob(bytes.fromhex(each["hex"])) for each in operations)
    require(type(request["idempotent"]) is bool, "`idempotent` is neither true nor false")
    sender, expiry = fixed(request["client"]) + fixed(request["nonce"], 16), uint(request["expiry"], 8)
    asked = digest(4, lineage.id, sender, bytes([request["idempotent"]]), expiry, blob(joined))
    require_signature(request["client"], asked, request["signature"], "the client")
    require(fixed(request["id"], 40) == expiry[::-1] + asked, "its id is not that of its request")

    require(len(receipt["results"]) == len(operations), "it has not one result for each operation")  # Step 3.
    results = listed([encode_result(each) for each in receipt["results"]])
    leaf = digest(0, blob(expiry + asked + b"\0" + uint(receipt["ran_at"], 8) + results))

    header = signed = receipt["header"]  # Step 4.
    found = root(leaf, receipt["index"], header["requests"], receipt["path"])
    require(found == fixed(header["results"]), "its results are not in its block")

    if receipt.get("anchor") is not None:  # Step 5.
        signed = only(receipt["anchor"], "header path")["header"]
        leaf = digest(0, digest(9, encode_header(header)))
        found = root(leaf, header["height"], signed["height"], receipt["anchor"]["path"])
        require(found == fixed(signed["history"]), "its block is not in the history of its anchor")

    epoch, changes = receipt["epoch"], receipt["changes"]  # Step 6.
    ends = [*(change["header"]["epoch"] for change in changes), epoch]
    require(type(changes) is list and all(a < b for a, b in pairwise(ends)), "its epochs are out of order")
    for change in changes:
        lineage.follow(change)

    retired = f"it was signed in epoch {epoch}, and the cluster file trusts no keys from before epoch {lineage.pinned}"
    require(epoch >= lineage.pinned, retired)  # Step 7.
    lineage.require_signed(signed, epoch, receipt["signatures"])


def posted_transfer(receipt: Table) -> Table:
    """The transfer in a verified receipt. A sound receipt may as well prove a refusal, a hold or something else."""
    operations, results = receipt["request"]["operations"], receipt["results"]
    source = io.BytesIO(bytes.fromhex(operations[0]["hex"]))
    if len(operations) != 1 or operations[0]["application"] != LEDGER or source.read(1) != bytes([TRANSFER]):
        raise NotProvenError("the receipt is sound, but is not of one transfer")
    if operations[0]["hex"][2:].lower().startswith(LONG_FORM):
        raise NotProvenError("the receipt is sound, but is not of a plain transfer")
    if results[0]["status"] == "refused":
        raise NotProvenError(f"the cluster refused the payment: {results[0]['code']}: {results[0]['reason']!r}")
    standing = STANDINGS[bytes.fromhex(results[0]["hex"])[0]] if "hex" in results[0] else results[0]["status"]
    if standing != "posted":
        raise NotProvenError(f"the receipt is sound, but the transfer is {standing}, not posted")

    def number(size: int) -> int:
        return int.from_bytes(source.read(size), "little")

    def text() -> str:
        return source.read(number(4)).decode()

    name = text()
    legs = [{"from": text(), "to": text(), "amount": str(number(8))} for _ in range(number(4))]
    return {"id": name, "legs": legs, "memo": text()}


def pay(gateway: str, token_file: Path | None, transfer: Table) -> Any:
    """Send a transfer, and return what the gateway offers as its receipt, which a refusal has too."""
    url = f"{gateway.rstrip('/')}/v1/transfers?receipt=true"
    request = Request(url, json.dumps(transfer).encode(), {"Content-Type": "application/json"})
    if token_file:
        request.add_unredirected_header("Authorization", f"Bearer {token_file.read_text().strip()}")
    try:
        with urlopen(request, timeout=60) as response:
            answer = json.load(response)
    except HTTPError as error:
        answer = json.load(error)
    except (OSError, HTTPException) as error:
        raise NotProvenError(f"no answer from {gateway}: {error}; it is safe to repeat the same --id") from error
    if "receipt" not in answer:
        raise NotProvenError(f"the gateway gave no receipt, and says {answer!r}")
    return answer["receipt"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cluster", type=Path, default=os.environ.get("QUORATE_CLUSTER", "cluster.toml"))
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("check", help="check a saved receipt, offline").add_argument("file", type=Path)
    paying = commands.add_parser("pay", help="pay, and check the receipt")
    paying.add_argument("payer")
    paying.add_argument("payee")
    paying.add_argument("amount", type=int)
    paying.add_argument("--id", required=True, help="your name for the payment; repeating it moves money only once")
    paying.add_argument("--memo", default="")
    paying.add_argument("--gateway", default="http://127.0.0.1:7000")
    paying.add_argument("--token-file", type=Path, default=os.environ.get("QUORATE_TOKEN_FILE"))
    paying.add_argument("--save", type=Path, help="keep the receipt in this file")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    cluster = tomllib.loads(args.cluster.read_text())
    Lineage(cluster)  # Before paying: a bad cluster file should cost nothing.
    if args.command == "check":
        receipt = json.loads(args.file.read_text())
    else:
        leg = {"from": args.payer, "to": args.payee, "amount": str(args.amount)}
        wanted = {"id": args.id, "legs": [leg], "memo": args.memo}
        receipt = pay(args.gateway, args.token_file, wanted)
    verify(receipt, cluster)
    transfer = posted_transfer(receipt)
    if args.command == "pay" and transfer != wanted:
        raise NotProvenError(f"the receipt is sound, but is of another transfer: {json.dumps(transfer)}")
    print(f"Verified: key {receipt['request']['client']} posted {json.dumps(transfer)}")
    if args.command == "pay" and args.save:
        args.save.write_text(json.dumps(receipt, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (NotProvenError, OSError) as error:
        sys.exit(f"error: {error}")
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        sys.exit(f"error: a malformed receipt or cluster file proves nothing: {error!r}")
