"""Signs with a Paxos voter's real key what no replica would, to reach the checks that come after a signature."""

import base64
import hashlib
import json
import runpy
import tomllib
from pathlib import Path
from typing import Any

from nacl import bindings
from nacl.signing import SigningKey

from lab import ROOT

EXAMPLE = runpy.run_path(str(ROOT / "examples/pay.py"))
digest, uint, blob, listed = (EXAMPLE[name] for name in ("digest", "uint", "blob", "listed"))
Table = dict[str, Any]

ORDER = 2**252 + 27742317777372353535851937790883648493
IDENTITY = (1).to_bytes(32, "little")
OF_ORDER_TWO = (2**255 - 20).to_bytes(32, "little")


def public(key: SigningKey) -> str:
    return key.verify_key.encode().hex()


def inline(value: Any) -> str:
    """As TOML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{name}" = {inline(each)}' for name, each in value.items()) + "}"
    return "[" + ", ".join(map(inline, value)) + "]" if isinstance(value, list) else json.dumps(value)


def change_tables(changes: list[Table]) -> str:
    lines = (["[[change]]", *(f"{name} = {inline(value)}" for name, value in each.items())] for each in changes)
    return "".join("\n" + "\n".join(table) + "\n" for table in lines)


def sign_with_point(key: SigningKey, signer: bytes, point: bytes, message: bytes) -> bytes:
    """A signature whose nonce is 0, and whose R is this point of small order."""
    secret = int.from_bytes(bindings.crypto_sign_ed25519_sk_to_curve25519(bytes(key) + bytes(key.verify_key)), "little")
    challenge = int.from_bytes(hashlib.sha512(point + signer + message).digest(), "little")
    return point + (challenge * secret % ORDER).to_bytes(32, "little")


class Forger:
    """It holds the key of replica 0, and starts from a real receipt of epoch 0."""

    def __init__(self, cluster_file: Path, key_file: Path, real: Table):
        der = base64.b64decode("".join(key_file.read_text().splitlines()[1:-1]))
        self.key = SigningKey(der[16:48])  # Where PKCS#8 has the seed.
        self.real, self.cluster = real, bytes.fromhex(real["cluster"])
        self.genesis = tomllib.loads(cluster_file.read_text())

    def message(self, header: Table, epoch: int) -> bytes:
        return digest(16, self.cluster, uint(epoch, 8), EXAMPLE["encode_header"](header))

    def signatures(self, header: Table, epoch: int, key: SigningKey | None = None) -> list[Table]:
        return [{"replica": 0, "signature": (key or self.key).sign(self.message(header, epoch)).signature.hex()}]

    def with_header(self, **fields: Any) -> Table:
        header = self.real["header"] | fields
        return self.real | {"header": header, "signatures": self.signatures(header, 0)}

    def with_signature(self, signature: bytes) -> Table:
        return self.real | {"signatures": [{"replica": 0, "signature": signature.hex()}]}

    def with_point(self, point: bytes) -> Table:
        message = self.message(self.real["header"], 0)
        return self.with_signature(sign_with_point(self.key, bytes(self.key.verify_key), point, message))

    def with_request(self, operations: list[bytes], results: list[Table], offset: bytes = IDENTITY) -> Table:
        """A block with just a request to the ledger. The offset is added to its client's key."""
        key, request = SigningKey.generate(), self.real["request"]
        client, expiry = bindings.crypto_core_ed25519_add(bytes(key.verify_key), offset), request["expiry"]
        joined = blob(b"".join(uint(3, 2) + blob(each) for each in operations))
        signed = digest(4, self.cluster, client, bytes.fromhex(request["nonce"]), b"\0", uint(expiry, 8), joined)
        encoded = listed([EXAMPLE["encode_result"](each) for each in results])
        leaf = digest(0, blob(uint(expiry, 8) + signed + b"\0" + uint(self.real["ran_at"], 8) + encoded))
        request = request | {
            "id": f"{expiry:016x}{signed.hex()}",
            "client": client.hex(),
            "idempotent": False,
            "operations": [{"application": 3, "hex": each.hex()} for each in operations],
            "signature": sign_with_point(key, client, IDENTITY, signed).hex()
            if offset != IDENTITY
            else key.sign(signed).signature.hex(),
        }
        inclusion = {"request": request, "results": results, "index": 0, "path": []}
        return self.with_header(requests=1, results=leaf.hex()) | inclusion

    def change(self, number: int, epoch: int | None = None, height: int | None = None, **fields: Any) -> Table:
        """It ends epoch `number - 1`, and leaves replica 0 as the only voter, unless the arguments say otherwise."""
        epoch = number - 1 if epoch is None else epoch
        kept = {name: self.genesis[name] for name in ("mode", "admins", "threshold", "versions")}
        charter = {"number": number, **kept, "replicas": [voter(0, self.key)], **fields}
        named = digest(14, EXAMPLE["encode_charter"](charter)).hex()
        header = self.real["header"] | {"epoch": epoch, "height": 1000 + epoch if height is None else height}
        header["next"] = named
        return charter | {"header": header, "signatures": self.signatures(header, epoch)}

    def after(self, *changes: Table, epoch: int | None = None, key: SigningKey | None = None) -> Table:
        epoch = changes[-1]["header"]["epoch"] + 1 if epoch is None else epoch
        signatures = self.signatures(self.real["header"], epoch, key)
        return self.real | {"epoch": epoch, "changes": list(changes), "signatures": signatures}


def voter(replica: int, key: SigningKey, **more: Any) -> Table:
    return {"id": replica, "key": public(key), "learner": False, **more}
