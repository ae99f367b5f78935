"""An async call goes on whatever its handler does to the thread that it runs in."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from checkrein import Guard
from checkrein.core.errors import ToolTimeout

TOOLS = {"read": {"effect": "read"}, "slow": {"effect": "read", "timeout": 0.05}}


def test_handlers_that_fill_the_default_pool_do_not_stop_the_engine():
    run, release = Guard.load({"tools": TOOLS}).run("Read it"), threading.Event()

    async def quick():
        return "done"

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        with pytest.raises(ToolTimeout):
            await run.acall("slow", {}, lambda: release.wait(10) or release.set())
        assert await run.acall("read", {}, quick) == "done"
        assert not release.is_set()
        release.set()

    asyncio.run(main())


def test_a_sync_handler_that_raises_stop_iteration_fails_its_call():
    run = Guard.load({"tools": TOOLS}).run("Read it")
    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(asyncio.wait_for(run.acall("read", {}, lambda: next(iter(()))), 10))
    assert run.events[-1].kind == "error"
