"""Blocks and ledger events, as server-sent events."""

from itertools import islice

from api import fresh, problem, transfer
from lab import stop


def append(gateway, record):
    return gateway.ok("POST", "/v1/log", {"record": record})["height"]


def up_to(height, events):
    taken = []
    for event in events:
        assert int(event["id"]) == event["data"]["height"]
        taken.append(event["data"])
        if event["data"]["height"] >= height:
            break
    return taken


def test_a_stream_resumes_with_no_gap_or_repeat(gateway):
    records = [fresh("record") for _ in range(6)]
    first, second, _ = [append(gateway, record) for record in records[:3]]
    with gateway.blocks(f"?from={first}") as events:
        blocks = up_to(second, events)
    append(gateway, records[3])
    # A browser repeats its first URL, so the header must win over `from`.
    with gateway.blocks(f"?from={first}", headers={"Last-Event-ID": str(second)}) as events:
        last = [append(gateway, record) for record in records[4:]][-1]
        blocks += up_to(last, events)
    assert [block["height"] for block in blocks] == list(range(first, last + 1))
    assert [operation["record"] for block in blocks for operation in block["operations"]] == records


def test_a_stream_starts_at_the_first_block(gateway):
    last = append(gateway, "last")
    with gateway.blocks() as events:
        assert [block["height"] for block in up_to(last, events)] == list(range(1, last + 1))


def test_a_last_event_id_must_be_a_number(gateway):
    for path in ("/v1/blocks", "/v1/events/stream"):
        assert problem(gateway.send("GET", path, headers={"Last-Event-ID": "soon"})) == (400, "bad_request")


def test_a_key_needs_the_right_to_read_blocks(shared):
    limited = shared.gateway(key=shared.new_key("--write", "all"))
    assert problem(limited.send("GET", "/v1/blocks", stream=True)) == (403, "permission_denied")


def test_revoking_the_key_ends_its_stream_with_an_error(shared, gateway):
    key = shared.new_key("--blocks")
    watcher, seen = shared.gateway(key=key), append(gateway, "seen")
    with watcher.blocks(f"?from={seen}") as events:
        assert next(events)["id"] == str(seen)
        shared.admin("admin", "revoke", shared.public_key(key))
        secret = append(gateway, "secret")
        *blocks, last = events
    assert (last["event"], last["data"]["code"]) == ("error", "permission_denied")
    assert all(int(block["id"]) < secret for block in blocks)
    assert problem(watcher.send("GET", "/v1/blocks", stream=True)) == (403, "permission_denied")
    # Its failed handshakes would count against the address that every other test uses.
    stop(watcher.process)


def test_a_block_has_its_operations_decoded_whether_streamed_or_fetched(shared, gateway):
    payer, payee, key = shared.funded_account(100), gateway.open_account(), fresh("key")
    paid, refused = transfer(payer, payee, "30", memo="rent"), transfer(payer, payee, "71")
    first = gateway.ok("PUT", f"/v1/kv/{key}", {"value": {"hex": "ff"}})["height"]
    gateway.ok("POST", "/v1/batch/transfers", [paid, refused])
    last = append(gateway, "done")
    with gateway.blocks(f"?from={first}") as events:
        blocks = up_to(last, events)
    assert blocks == [gateway.ok("GET", f"/v1/blocks/{height}") for height in range(first, last + 1)]
    put, payment, refusal, record = [each for block in blocks for each in block["operations"] if each["decoded"]]
    assert put["decoded"] == {"type": "put", "key": key, "value": {"hex": "ff"}}
    assert paid.items() <= payment["decoded"]["transfer"].items()
    assert payment["decoded"]["standing"]["status"] == "posted"
    assert (refusal["decoded"]["standing"], refusal["result"]["code"]) == (None, "overdraft")
    assert record["decoded"] == {"type": "append", "record": "done"}


def test_a_block_that_does_not_exist_is_unknown(gateway):
    append(gateway, "some")
    for height in (0, 10**9, 2**64 - 1):
        assert problem(gateway.send("GET", f"/v1/blocks/{height}")) == (404, "unknown_block")


def test_a_party_streams_only_its_own_events_and_resumes_with_no_gap_or_repeat(shared, gateway):
    key = shared.new_key("--write", "ledger")
    party = shared.gateway(key=key)
    own, payer, other = party.open_account(), shared.funded_account(100), gateway.open_account()
    with party.stream("/v1/events/stream") as events:
        seen = [next(events)]
        gateway.ok("POST", "/v1/transfers", transfer(payer, other, "1"))
        refs = [gateway.result("POST", "/v1/transfers", transfer(payer, own, "2"))["ref"] for _ in range(3)]
        seen.append(next(events))
    with party.stream("/v1/events/stream?from=1", headers={"Last-Event-ID": seen[-1]["id"]}) as events:
        seen += islice(events, 2)
    assert [event["id"] for event in seen] == ["1", "2", "3", "4"]
    assert [event["data"]["ref"] for event in seen] == [None, *refs]
    assert [event["data"] for event in seen] == party.result("GET", "/v1/events")["events"]


def test_a_key_needs_a_right_to_the_ledger_to_stream_events(shared):
    limited = shared.gateway(key=shared.new_key("--write", "kv"))
    assert problem(limited.send("GET", "/v1/events/stream", stream=True)) == (403, "permission_denied")
