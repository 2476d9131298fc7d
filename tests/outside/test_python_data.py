"""Keys, the log and other applications through the Python package, from threads and from asyncio."""

import asyncio
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from api import fresh
from guests import probe
from lab import succeeds
from python_package import connect, connect_async, quorate

KV = 1


@pytest.fixture(scope="module")
def client(shared):
    with connect(shared) as client:
        yield client


def test_keys_and_values(shared, client):
    key = fresh("clé")
    assert client.get(key) is None
    assert client.compare_and_set(key, None, "")
    assert client.get(key.encode()) == b""
    assert not client.compare_and_set(key, None, "other")
    assert client.put(key, "één", receipt=True).receipt.operations == (quorate.KeyValue(key.encode(), "één".encode()),)
    assert succeeds(shared.cli("kv", "get", key)).strip() == "één"
    assert [client.delete(key).result for _ in range(2)] == [True, False]
    assert [client.add(key, amount).result for amount in (5, -7)] == [5, -2]


def test_a_scan_comes_in_pages_of_bytes(client):
    prefix = fresh("scan").encode() + b"/"
    entries = tuple((prefix + bytes([byte]), bytes([byte])) for byte in (0, 128, 255))
    for key, value in entries:
        client.put(key, value)
    first = client.scan(prefix, limit=2)
    assert first.entries == entries[:2]
    assert client.scan(prefix, start=first.next) == quorate.ScanPage(entries[2:], None)


def test_an_idempotency_key_holds_across_clients(shared, client):
    key = fresh("once")
    with connect(shared) as other:
        assert [each.add(key, 1, idempotency_key=key).result for each in (client, other)] == [1, 1]
    with pytest.raises(quorate.RefusedError) as raised:
        client.add(key, 2, idempotency_key=key)
    assert (raised.value.code, client.get(key)) == ("idempotency_key_reused", b"1")


def test_any_application_takes_encoded_operations(client):
    def encoded(data):
        return struct.pack("<I", len(data)) + data

    key = fresh("raw").encode()
    put = client.put(key, "first", receipt=True)
    operation = bytes.fromhex(put.receipt.text.split('"hex"')[1].split('"')[1])
    assert client.call(KV, operation.replace(encoded(b"first"), encoded(b"second"))).height > put.height
    with pytest.raises(quorate.RefusedError):
        client.read(KV, operation)
    assert client.get(key) == b"second"


def test_a_module_goes_by_its_name(shared, client):
    name, asset = fresh("probe"), fresh("ruled")
    shared.admin("admin", "deploy", name, probe("c"))
    assert name in [module.name for module in client.modules() if module.digest]
    client.call(name, "put colour green")
    client.call(name, "emit one")
    assert (client.read(name, "get colour"), [event.data for event in client.raw_events(name)]) == (b"green", [b"one"])
    shared.admin("admin", "register-asset", asset, "--scale", 0, "--issuer", client.party(), "--no-cap")
    client.set_rule(asset, name)
    assert client.asset(asset).rule == name
    with pytest.raises(ValueError, match="a-z"):
        client.call("Not a name", "")


def test_records_that_share_a_request_keep_their_own_numbers(shared, client):
    records = [fresh("record").encode() for _ in range(50)]

    async def append_all():
        async with connect_async(shared) as client:
            return await asyncio.gather(*map(client.append, records))

    replies = asyncio.run(append_all())
    assert len({reply.height for reply in replies}) < len(records)
    assert [client.record(reply.result).record for reply in replies] == records
    assert client.lookup(replies[-1].request).height == replies[-1].height
    with pytest.raises(quorate.RefusedError, match="no record"):
        client.record(2**40)


def test_threads_and_event_loops_share_a_client(shared, client):
    key, concurrent = fresh("count"), connect_async(shared)

    async def add_many():
        return await asyncio.gather(*(concurrent.add(key, 1) for _ in range(200)))

    with ThreadPoolExecutor(8) as pool:
        loops = [pool.submit(asyncio.run, add_many()) for _ in range(2)]
        replies = [*pool.map(lambda _: client.add(key, 1), range(40)), *loops[0].result(), *loops[1].result()]
    concurrent.close()
    assert sorted(reply.result for reply in replies) == list(range(1, 441))
