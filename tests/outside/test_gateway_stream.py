"""Blocks as server-sent events."""

from api import fresh, problem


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


def test_a_last_event_id_must_be_a_height(gateway):
    assert problem(gateway.send("GET", "/v1/blocks", headers={"Last-Event-ID": "soon"})) == (400, "bad_request")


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
