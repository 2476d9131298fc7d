"""The Python package's event streams."""

import asyncio

import pytest

from api import PATIENCE, fresh
from python_package import connect, new_account, quorate, take


@pytest.fixture
def key(shared):
    """A party with no events yet."""
    return shared.new_key("--write", "ledger")


def test_events_come_once_and_in_order_from_any_number(shared, key):
    with connect(shared, key) as client:
        stream = client.follow_events()
        accounts = new_account(shared, client, 2000), new_account(shared, client)
        paid = client.submit_many(quorate.Transfer(fresh("event"), [quorate.Leg(*accounts, 1)]) for _ in range(1100))
        events = take(stream, 1103)
        assert [event.number for event in events] == list(range(1, 1104))
        assert [(event.kind, event.account) for event in events[:3:2]] == [("opened", name) for name in accounts]
        assert [(event.ref, event.height) for event in events[3:]] == [(each.ref, each.height) for each in paid]
        assert client.events(7, limit=2) == events[6:8]
    # Nothing but the stream keeps this client.
    assert take(connect(shared, key).follow_events(1100), 4) == events[1099:]


def test_a_cancelled_wait_loses_no_event_and_closing_ends_the_loop(shared, key):
    async def follow():
        async with asyncio.timeout(PATIENCE), quorate.AsyncClient(shared.file, key, timeout=PATIENCE) as client:
            stream, names, seen = client.follow_events(), [fresh("account") for _ in range(5)], []
            opening = asyncio.gather(*(client.open_account(name, "EUR") for name in names))
            while len(seen) < len(names):
                waiting = asyncio.ensure_future(anext(stream))
                await asyncio.wait([waiting], timeout=0.002)
                if not waiting.cancel():
                    seen.append(waiting.result())
            await opening
            assert [event.number for event in seen] == [1, 2, 3, 4, 5]
            assert {event.account for event in seen} == set(names)
            asyncio.get_running_loop().call_soon(stream.close)
            assert [event async for event in stream] == []

    asyncio.run(follow())


def test_a_stream_that_cannot_go_on_raises(shared, key):
    with connect(shared, key) as client:
        foreign, own = client.follow_events(party=shared.public_key(shared.client_key)), client.follow_events()
        for _ in range(2):
            with pytest.raises(quorate.RefusedError):
                take(foreign, 1)
    with pytest.raises(quorate.ClosedError):
        take(own, 1)
