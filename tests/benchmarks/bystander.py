"""Another client, in a process of its own. It prints when each of its slow calls began and ended."""

import asyncio
import time

from promptfreeze_protocol.client import Client

NOTICED_MS = 2


async def main() -> None:
    async with await Client.connect(start=False) as client:
        print(flush=True)
        while True:
            started = time.monotonic()
            await client.request("listRoutes")
            if (ended := time.monotonic()) - started > NOTICED_MS / 1000:
                print(started, ended, flush=True)
            await asyncio.sleep(0.004)


if __name__ == "__main__":
    asyncio.run(main())
