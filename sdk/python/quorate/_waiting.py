"""The two ways to wait for a call: blocking, and in an event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from itertools import count
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload
from weakref import WeakKeyDictionary

from ._native import Call, Mailbox

if TYPE_CHECKING:
    from .client import AsyncClient, Client

P = ParamSpec("P")
T = TypeVar("T")


class Waiters:
    """One event loop's calls, of any clients."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._mailbox, self._numbers = Mailbox(), count()
        self._futures: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self._mailbox.fileno(), self._wake)

    def _wake(self) -> None:
        for number in self._mailbox.take():
            if (future := self._futures.get(number)) and not future.done():
                future.set_result(None)

    async def wait(self, call: Call[T], loop: asyncio.AbstractEventLoop) -> T:
        number = next(self._numbers)
        call.start(self._mailbox, number)
        self._futures[number] = loop.create_future()
        try:
            await self._futures[number]
        except BaseException:
            call.cancel()
            raise
        finally:
            del self._futures[number]
        return call.result()


_waiters: WeakKeyDictionary[asyncio.AbstractEventLoop, Waiters] = WeakKeyDictionary()


def in_loop(call: Call[T]) -> Coroutine[Any, Any, T]:
    loop = asyncio.get_running_loop()
    if (waiters := _waiters.get(loop)) is None:
        waiters = _waiters[loop] = Waiters(loop)
    return waiters.wait(call, loop)


class Method(Generic[P, T]):
    """Makes a function that prepares a call into a blocking method of Client, and a coroutine of AsyncClient."""

    def __init__(self, prepare: Callable[Concatenate[Any, P], Call[T]]) -> None:
        @wraps(prepare)
        def blocking(*arguments: Any, **keywords: Any) -> T:
            return prepare(*arguments, **keywords).result()

        @wraps(prepare)
        async def coroutine(*arguments: Any, **keywords: Any) -> T:
            return await in_loop(prepare(*arguments, **keywords))

        self.blocking, self.coroutine = blocking, coroutine

    if TYPE_CHECKING:

        @overload
        def __get__(self, client: Client, owner: object) -> Callable[P, T]: ...
        @overload
        def __get__(self, client: AsyncClient, owner: object) -> Callable[P, Coroutine[Any, Any, T]]: ...
        def __get__(self, client: object, owner: object) -> Any: ...
