"""The blocking client, and the one for asyncio."""

from typing import Self

from ._methods import Methods
from ._waiting import Method
from .streams import AsyncEventStream, EventStream


class Client(Methods):
    """A connection to every member of a cluster. Threads may share it, and their calls then share requests."""

    def follow_events(self, start: int = 1, *, party: str | None = None) -> EventStream:
        """This party's ledger events, from the number `start` on. An auditor may name another party."""
        return EventStream(self._connection, start, party)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(Methods):
    """The same for asyncio. Calls that are made at the same time share requests. Any event loop may use it."""

    def follow_events(self, start: int = 1, *, party: str | None = None) -> AsyncEventStream:
        """This party's ledger events, from the number `start` on. An auditor may name another party."""
        return AsyncEventStream(self._connection, start, party)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


# As plain functions, so that help(), mocks and subclasses find what they expect.
for _name, _method in vars(Methods).items():
    if isinstance(_method, Method):
        setattr(Client, _name, _method.blocking)
        setattr(AsyncClient, _name, _method.coroutine)
