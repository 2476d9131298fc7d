"""One set of good and bad receipts and cluster files, each with the verdict that every verifier must give."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest
from nacl.signing import SigningKey

from api import alterations, fresh
from forger import IDENTITY, OF_ORDER_TWO, ORDER, Forger, change_tables, public, voter
from lab import QUORATE, Lab, run
from python_package import python_verdicts
from receipt_sources import Sources, Table, gather
from typescript import typescript_causes, typescript_verdicts


def rust_verdicts(cluster_file: Path, texts: list[str]) -> list[bool]:
    def verdict(text: str) -> bool:
        done = run(QUORATE, "verify", "-", "--cluster", cluster_file, stdin=None, input=text, encoding="utf-8")
        assert done.returncode in (0, 1, 2), done.stderr
        return done.returncode == 0

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(verdict, texts))


# With a cluster file that it cannot use, a verifier finds every receipt invalid.
VERIFIERS: dict[str, Callable[[Path, list[str]], list[bool]]] = {
    "rust": rust_verdicts,
    "python": python_verdicts,
    "typescript": typescript_verdicts,
}


class Case(NamedTuple):
    name: str
    cluster: str
    receipt: Table | str
    valid: bool


def edited(text: str, pattern: str, replacement: str) -> str:
    result = re.sub(pattern, replacement, text, count=1)
    assert result != text, f"{pattern} changes nothing"
    return result


def real(sources: Sources, _: Forger) -> Iterator[Case]:
    """Each receipt, with each file."""
    of_pbft = {"answer", "error", "payment", "refusal", "hold", "long form", "first try", "retry", "anchor"}
    latest = {"new key", "renewed"}
    valid = {
        "pbft": of_pbft,
        "paxos": {"paxos", "after the backup", "new mode", *latest},
        "new rules": {"paxos", "after the backup", "new mode", *latest},
        "new mode": {"new mode", *latest},
        "new key": latest,
        "retired": latest,
        "recovered": {"recovered", "inherited"},
    }
    for name, file in sources.files.items():
        for which, receipt in sources.receipts.items():
            if which == "new mode":
                # With more signers than it needs, enough of them might still vote.
                receipt = receipt | {"signatures": receipt["signatures"][-2:]}
            if name == "pbft" or which == "payment" or which not in of_pbft:
                yield Case(f"{which}, with the file {name}", file, receipt, which in valid[name])


def altered(sources: Sources, _: Forger) -> Iterator[Case]:
    rotated = sources.receipts["new mode"]["signatures"][-1]["replica"]
    for file, which in [("pbft", "anchor"), ("pbft", "refusal"), ("paxos", "new key")]:
        receipt = sources.receipts[which]
        # Only the signers that it needs, so that losing one counts.
        receipt = receipt | {"signatures": receipt["signatures"][:2]}
        yield Case(which, sources.files[file], receipt, True)
        # A change may be left out if it kept the keys that sign what follows. Only the third replaced a key.
        needs_new_key = any(each["replica"] == rotated for each in receipt["signatures"])
        skips = {f"/changes without {index}" for index in range(2 if needs_new_key else 3)}
        for where, changed in alterations(receipt):
            yield Case(f"{which}: {where}", sources.files[file], changed, where in skips)
    # A file that has a change already must still check the receipt's copy.
    receipt = sources.receipts["new key"]
    for where, change in alterations(receipt["changes"][-1]):
        changed = receipt | {"changes": [*receipt["changes"][:-1], change]}
        yield Case(f"a known change: {where}", sources.files["new key"], changed, False)


def whole_answers(sources: Sources, _: Forger) -> Iterator[Case]:
    answer, receipt = sources.receipts["answer"], sources.receipts["payment"]
    good, bad = json.dumps(receipt), json.dumps(receipt | {"ran_at": 0})
    for name, whole, valid in [
        ("a lie beside the receipt", answer | {"height": -1.5, "result": {"status": "voided"}, "note": "x"}, True),
        ("with a byte order mark", "\ufeff" + json.dumps(answer), True),
        ("another field twice", f'{{"height": 1, "height": 2, "receipt": {good}}}', True),
        ("a bad receipt, and then a good one", f'{{"receipt": {bad}, "receipt": {good}}}', True),
        ("a good receipt, and then a bad one", f'{{"receipt": {good}, "receipt": {bad}}}', False),
        ("a bad receipt", f'{{"receipt": {bad}}}', False),
        ("a field of the receipt twice", f'{{"receipt": {good[:-1]}, "format": 1}}}}', False),
        ("no receipt", {name: answer[name] for name in ("height", "request", "result")}, False),
        ("a null receipt", answer | {"receipt": None}, False),
        ("a receipt as a string", answer | {"receipt": good}, False),
        ("an answer in an answer", {"receipt": answer}, False),
        ("a kind", answer | {"kind": "receipt"}, False),
        ("a null kind", answer | {"kind": None}, False),
        ("a receipt in a receipt", receipt | {"receipt": receipt}, False),
    ]:
        yield Case(name, sources.files["pbft"], whole, valid)


def odd_json(sources: Sources, _: Forger) -> Iterator[Case]:
    receipt = sources.receipts["payment"]
    text, header, signatures = json.dumps(receipt), receipt["header"], receipt["signatures"]
    upper = re.sub(r'"[0-9a-f]{32,}"', lambda found: found[0].upper(), text)
    for name, odd, valid in [
        ("a byte order mark", "\ufeff" + text, True),
        ("CRLF and trailing space", json.dumps(receipt, indent=2).replace("\n", " \r\n") + "\r\n", True),
        ("fields in another order", json.dumps(receipt, sort_keys=True), True),
        ("upper-case hex", upper, True),
        ("spaces around hex", receipt | {"cluster": f" \u0085{receipt['cluster']}\n"}, True),
        ("an escape in a name", edited(text, '"kind"', r'"\\u006bind"'), True),
        ("null for what is absent", receipt | {"anchor": None, "header": header | {"next": None, "extra": None}}, True),
        ("signers in another order", receipt | {"signatures": signatures[::-1]}, True),
        ("its own header as the anchor", receipt | {"anchor": {"header": header, "path": []}}, True),
        ("the same with a path", receipt | {"anchor": {"header": header, "path": [header["batch"]]}}, False),
        ("a byte order mark around hex", receipt | {"cluster": "\ufeff" + receipt["cluster"]}, False),
        ("a separator around hex", receipt | {"cluster": "\x1c" + receipt["cluster"]}, False),
        ("a space within hex", receipt | {"cluster": receipt["cluster"][:2] + " " + receipt["cluster"][2:]}, False),
        ("0x before hex", receipt | {"cluster": "0x" + receipt["cluster"]}, False),
        ("one signer twice", receipt | {"signatures": [signatures[0]] * 2}, False),
        ("a learner's id", receipt | {"signatures": [*signatures, signatures[0] | {"replica": 4}]}, False),
        ("a field twice", text[:-1] + ', "epoch": 0}', False),
        ("a field twice, once escaped", text[:-1] + ', "\\u0065poch": 0}', False),
        ("a status twice", edited(text, '"status": "value"', r"\g<0>, \g<0>"), False),
        ("a field named __proto__", text[:-1] + ', "__proto__": {}}', False),
        ("null for a list", receipt | {"changes": None}, False),
        ("0 for false", edited(text, '"idempotent": false', '"idempotent": 0'), False),
        *(
            (f"{number} for the format", edited(text, '"format": 1', f'"format": {number}'), False)
            for number in ("1.0", "1e0", "01", "+1", '"1"', "true", "NaN", 2**32 + 1, 2**64 + 1, "1" * 5000)
        ),
        *((f"{zero} for the epoch", edited(text, '"epoch": 0', f'"epoch": {zero}'), False) for zero in ("-0", 2**64)),
        ("a trailing comma", text[:-1] + ",}", False),
        ("text after it", text + " paid", False),
        ("a no-break space before it", "\u00a0" + text, False),
        ("a NUL after it", text + "\0", False),
        ("cut short", text[:-1], False),
        ("in a list", f"[{text}]", False),
        ("deep lists", text[:-1] + ', "anchor": ' + "[" * 100_000 + "]" * 100_000 + "}", False),
        ("over 16 MiB", text + " " * 2**24, False),
        ("empty", "", False),
        ("null", "null", False),
    ]:
        yield Case(name, sources.files["pbft"], odd, valid)


def serde_forms(sources: Sources, _: Forger) -> Iterator[Case]:
    """Nothing writes these, but the Rust verifier reads them."""
    file, receipt = sources.files["paxos"], sources.receipts["new key"]
    *earlier, last = receipt["changes"]
    listed = [list(each.values()) for each in receipt["signatures"]]
    for name, fields, valid in [
        ("an object as a list", {"signatures": listed}, True),
        ("the same with more", {"signatures": [[*each, 0] for each in listed]}, False),
        ("a result as a list", {"results": [["done"]]}, True),
        ("a mode as an object", {"changes": [*earlier, last | {"mode": {"pbft": None}}]}, True),
    ]:
        yield Case(name, file, receipt | fields, valid)


def forged_blocks(sources: Sources, forger: Forger) -> Iterator[Case]:
    done, refusal = {"status": "done"}, {"status": "refused", "code": "invalid", "reason": "\ufffd"}
    large, refused = forger.with_header(time=2**53 + 1), forger.with_request([b""], [refusal])
    others = [{"status": "not_run"}, {"status": "forgotten", "digest": "ab" * 32}, {"status": "value", "hex": ""}]
    signature = bytes.fromhex(forger.with_header()["signatures"][0]["signature"])
    unreduced = signature[:32] + (int.from_bytes(signature[32:], "little") + ORDER).to_bytes(32, "little")
    for name, receipt, valid in [
        ("a number beyond 2^53", large, True),
        ("the same, rounded", edited(json.dumps(large), str(2**53 + 1), str(2**53)), False),
        ("the largest number", forger.with_header(time=2**64 - 1), True),
        ("a header with extra", forger.with_header(extra="ab" * 32), True),
        ("a block with no requests", forger.with_header(requests=0), False),
        ("operations that cannot be read", forger.with_request([b"\1", b"\xff", b""], others), True),
        ("no operations", forger.with_request([], []), True),
        ("too few results", forger.with_request([b"", b""], [done]), False),
        ("the most operations", forger.with_request([b""] * 4096, [done] * 4096), True),
        ("too many operations", forger.with_request([b""] * 4097, [done] * 4097), False),
        ("too large an operation", forger.with_request([bytes(2**20 + 1)], [done]), False),
        ("a replacement character", refused, True),
        ("half of a surrogate pair in its place", edited(json.dumps(refused), "ufffd", "ud800"), False),
        ("a client's key with a part of small order", forger.with_request([b""], [done], OF_ORDER_TWO), False),
        ("ZIP 215: R is the identity", forger.with_point(IDENTITY), True),
        ("ZIP 215: R is of order two", forger.with_point(OF_ORDER_TWO), True),
        ("ZIP 215: R is not canonical", forger.with_point((2**255 - 18).to_bytes(32, "little")), True),
        ("ZIP 215: s is not reduced", forger.with_signature(unreduced), False),
    ]:
        yield Case(name, sources.files["paxos"], receipt, valid)


def forged_changes(sources: Sources, forger: Forger) -> Iterator[Case]:
    file, change, after = sources.files["paxos"], forger.change, forger.after
    new, own, first = SigningKey.generate(), voter(0, forger.key), forger.change(1)
    placed = voter(9, new, peers="[::1]:1", clients="host:2")

    def beside(replica: Table) -> Table:
        return after(change(1, replicas=[own, replica]))

    for name, receipt, valid in [
        ("a new key", after(change(1, replicas=[voter(0, new)]), key=new), True),
        ("the old key after that", after(change(1, replicas=[voter(0, new)])), False),
        ("a later epoch with no change", after(epoch=7), True),
        ("a change that skips some", after(change(5)), True),
        ("the same charter again", after(first, change(1, epoch=1)), True),
        ("another charter of the same number", after(first, change(1, epoch=1, mode="pbft")), False),
        ("a height that does not rise", after(first, change(2, height=1000)), False),
        ("a change from the receipt's own epoch", after(first, epoch=0), False),
        ("an epoch beyond the last", after(change(1, epoch=2**62)), False),
        ("a new member", beside(placed), True),
        ("one with no address", beside(voter(9, new)), False),
        ("one with an address twice", beside(placed | {"clients": "[::1]:1"}), False),
        ("one with port 0", beside(placed | {"clients": "host:0"}), False),
        ("one with an unsound key", beside(placed | {"key": OF_ORDER_TWO.hex()}), False),
        ("one with an admin's key", beside(placed | {"key": first["admins"][0]}), False),
        ("too high a threshold", after(change(1, threshold=2)), False),
        ("no admin", after(change(1, admins=[])), False),
        ("version 0", after(change(1, versions=[{"application": 0, "version": 0}])), False),
        ("an extension that it does not name", after(first | {"extension": {"names": {public(new): "a"}}}), False),
    ]:
        yield Case(name, file, receipt, valid)

    changes = [change(number) for number in range(1, 301)]
    for name, kept, receipt, valid in [
        ("a signer who still votes", changes[:2], after(epoch=0), True),
        ("a file that lacks a change", [changes[0], changes[2]], after(epoch=3), False),
        ("a file with a change twice", [first, first], after(epoch=1), False),
        ("a file with an abridged change", [change(1, extra="ab" * 32)], after(epoch=1), False),
        ("a full file that begins late", changes[-256:], after(epoch=300), True),
        ("the same, with a receipt from before it begins", changes[-256:], after(first), True),
        ("a file that begins late, and is not full", changes[-255:], after(epoch=300), False),
    ]:
        yield Case(name, file + change_tables(kept), receipt, valid)


def odd_files(sources: Sources, _: Forger) -> Iterator[Case]:
    files, receipts = sources.files, sources.receipts
    file, key = files["new key"], sources.files["new key"].split('key = "')[1][:64]
    for name, odd, valid in [
        ("a byte order mark, CRLF and trailing space", "\ufeff" + file.replace("\n", " \r\n"), True),
        ("upper-case hex", re.sub(r'"[0-9a-f]{64,}"', lambda found: found[0].upper(), file), True),
        ("no defaults", edited(edited(file, "testnet = false\n", ""), "open = false\n", ""), True),
        ("another address", edited(file, r"127\.0\.0\.1", "example.org"), True),
        ("a name for a founder", edited(file, r"\[rules\]", f'[names]\n{key} = "North"\n[rules]'), True),
        ("a hidden character in it", edited(file, r"\[rules\]", f'[names]\n{key} = "a\u202eb"\n[rules]'), False),
        ("a hexadecimal integer", edited(file, "interval = 64", "interval = 0x4_0"), True),
        ("a float", edited(file, "threshold = 1", "threshold = 1.0"), False),
        ("an unknown field", "note = 1\n" + file, False),
        ("an unknown rule", edited(file, r"\[rules\]", "[rules]\nnote = 1"), False),
        ("a field twice", "format = 1\n" + file, False),
        ("a later format", edited(file, "format = 1", "format = 2"), False),
        ("open, with clients", edited(file, "open = false", "open = true"), False),
        ("an admin twice", edited(file, r'admins = \[(".*")\]', r"admins = [\1, \1]"), False),
        ("no port", edited(file, r"127\.0\.0\.1:\d+", "example.org"), False),
        ("an address twice", edited(file, r"peers = (.*)\nclients = .*", r"peers = \1\nclients = \1"), False),
        ("another nonce", edited(file, 'nonce = ".*"', f'nonce = "{key}"'), False),
        ("another name in an extension", edited(file, '"Zoë Bank"', '"Zoe Bank"'), False),
        ("another rule in an extension", edited(file, "clock_bound = 20000", "clock_bound = 20001"), False),
        ("a false signature", edited(file, 'signature = ".{64}', f'signature = "{key}'), False),
        (
            "a false retirement",
            edited(files["retired"], r'(?s)(retirement.*signature = ").{64}', rf"\g<1>{key}"),
            False,
        ),
        ("empty", "", False),
    ]:
        yield Case(name, odd, receipts["new key"], valid)
    same = ("60s", "1min", "0.5m 30 sec", "59s1000ms", "6 0s", "60000000us 1ns")
    for spelling in (*same, "1M", "60", "1.m", "1m,", "-1m", "61s"):
        odd = edited(file, 'rejoin_period = "1m"', f'rejoin_period = "{spelling}"')
        yield Case(f"{spelling} for a minute", odd, receipts["new key"], spelling in same)
    for name, geneses, valid in [("no earlier genesis", "", True), ("a false one", 'geneses = ["00"]', False)]:
        yield Case(name, edited(files["recovered"], r"geneses = \[.*\]", geneses), receipts["inherited"], valid)


GROUPS = [real, altered, whole_answers, odd_json, serde_forms, forged_blocks, forged_changes, odd_files]


@pytest.fixture(scope="module")
def sources(shared, gateway, tmp_path_factory) -> Sources:
    with Lab(tmp_path_factory.mktemp("changing")) as changing, Lab(tmp_path_factory.mktemp("recovered")) as recovered:
        return gather(shared, gateway, changing, recovered)


@pytest.fixture(scope="module")
def saved(tmp_path_factory) -> Callable[[str], Path]:
    """Each file gets a path of its own, since `quorate` recalls what it has learnt by the path."""
    folder = tmp_path_factory.mktemp("files")

    def save(text: str) -> Path:
        (file := folder / fresh("cluster")).write_bytes(text.encode())
        return file

    return save


@pytest.fixture(scope="module", params=GROUPS, ids=lambda group: group.__name__)
def cases(request, sources, saved) -> dict[Path, list[Case]]:
    forger = Forger(saved(sources.files["paxos"]), sources.paxos_key, sources.receipts["paxos"])
    by_file = defaultdict(list)
    for case in request.param(sources, forger):
        text = case.receipt if isinstance(case.receipt, str) else json.dumps(case.receipt)
        by_file[case.cluster].append(case._replace(receipt=text))
    # So a verifier that always gives one answer fails every group.
    assert {case.valid for group in by_file.values() for case in group} == {True, False}
    return {saved(text): group for text, group in by_file.items()}


@pytest.mark.parametrize("verifier", VERIFIERS)
def test_each_case_gets_its_verdict(verifier, cases):
    wrong = []
    for file, group in cases.items():
        verdicts = VERIFIERS[verifier](file, [case.receipt for case in group])
        wrong += [(case.name, verdict) for case, verdict in zip(group, verdicts, strict=True) if verdict != case.valid]
    assert not wrong, "\n".join(f"it {'took' if took else 'refused'}: {name}" for name, took in wrong)


@pytest.mark.parametrize(
    ("file", "receipt", "cause"),
    [
        ("pbft", "paxos", "it is from another cluster"),
        ("new key", "paxos", "trusts no keys from before epoch 3"),
        ("recovered", "paxos", "--renew"),
        ("recovered", "after the backup", "lacks that write"),
    ],
)
def test_typescript_names_the_cause(file, receipt, cause, sources, saved):
    assert cause in typescript_causes(saved(sources.files[file]), [json.dumps(sources.receipts[receipt])])[0]
