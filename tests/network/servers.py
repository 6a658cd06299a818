"""Runs a server on the test double for each set of settings in its argument, which is JSON, until it is ended."""

import asyncio
import contextlib
import json
import sys

from tests.doubles import FakeBackend
from tests.serving import serving


async def main():
    async with contextlib.AsyncExitStack() as stack:
        for settings in json.loads(sys.argv[1]):
            await stack.enter_async_context(serving(FakeBackend(), **settings))
        print("ready", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
