#!/usr/bin/env python3
"""Prints how many transfers a second the Python package makes, between accounts that are already open."""

import argparse
import asyncio
import random
import string

from quorate import AsyncClient, Leg, QuorateError, Transfer

WARM_UP_SECONDS = 2
TIMEOUT_SECONDS = 60
# How many calls are in flight, and how many transfers each has.
MODES = {"many": (8, 1000), "asyncio": (2000, 1)}
MEMO = string.ascii_letters[:32]


class Load:
    def __init__(self, client: AsyncClient, accounts: int) -> None:
        self.client, self.names = client, [f"bench/{number:010d}" for number in range(accounts)]
        self.made, self.is_over = 0, False

    def _pair(self) -> tuple[str, str]:
        count = len(self.names)
        payer = int(random.random() * count)
        return self.names[payer], self.names[(payer + 1 + int(random.random() * (count - 1))) % count]

    async def run(self, size: int) -> None:
        while not self.is_over:
            if size == 1:
                await self.client.transfer(*self._pair(), 1, id=random.randbytes(16).hex(), memo=MEMO)
            else:
                transfers = [Transfer(random.randbytes(16).hex(), [Leg(*self._pair(), 1)], MEMO) for _ in range(size)]
                for result in await self.client.submit_many(transfers):
                    if isinstance(result, QuorateError):
                        raise result
            self.made += size


async def measure(options: argparse.Namespace) -> float:
    calls, size = MODES[options.mode]
    clock = asyncio.get_running_loop().time
    async with (
        AsyncClient(options.cluster, options.key, timeout=TIMEOUT_SECONDS) as client,
        asyncio.TaskGroup() as group,
    ):
        load = Load(client, options.accounts)
        for _ in range(calls):
            group.create_task(load.run(size))
        await asyncio.sleep(WARM_UP_SECONDS)
        before, start = load.made, clock()
        await asyncio.sleep(options.seconds)
        load.is_over = True
        return (load.made - before) / (clock() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cluster")
    parser.add_argument("key")
    parser.add_argument(
        "accounts", type=int, help="how many there are, from bench/0000000000 on, each with an overdraft"
    )
    parser.add_argument("seconds", type=float)
    parser.add_argument("mode", choices=MODES)
    options = parser.parse_args()
    if options.accounts < 2 or not options.seconds > 0:
        parser.error("it takes at least two accounts, and some time")
    print(round(asyncio.run(measure(options))))


if __name__ == "__main__":
    main()
