"""A party's events, without end. Each comes once and in order, through any outage."""

from typing import Self

from ._native import Connection
from ._waiting import in_loop
from .errors import ClosedError
from .values import Event


class _Stream:
    def __init__(self, connection: Connection, start: int, party: str | None) -> None:
        # Kept, since a connection that is dropped closes.
        self._connection = connection
        self._events, self._closed = connection.follow_events(start=start, party=party), False

    def close(self) -> None:
        """Ends the iteration, even one that another thread or task is waiting in."""
        self._closed = True
        self._events.close()


class EventStream(_Stream):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        while not self._closed:
            try:
                if event := self._events.take():
                    return event
                self._events.arrival().result()
            except ClosedError:
                if not self._closed:
                    raise
        raise StopIteration


class AsyncEventStream(_Stream):
    """Cancelling a wait loses no event."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._closed:
            try:
                if event := self._events.take():
                    return event
                await in_loop(self._events.arrival())
            except ClosedError:
                if not self._closed:
                    raise
        raise StopAsyncIteration
