import asyncio
from contextlib import asynccontextmanager

from nightmesh.local.process import is_serving
from nightmesh.server.background import in_background, supervising
from nightmesh.testing.hosted import LOOP, hosted
from nightmesh.testing.waiting import eventually


def test_a_service_stops_when_its_background_task_dies():
    hosts = []
    trouble = asyncio.Event()

    async def sweep():
        await trouble.wait()
        raise OverflowError

    @asynccontextmanager
    async def lifespan(host):
        hosts.append(host)
        async with in_background(sweep()):
            yield

    with hosted() as mesh:
        mesh.start("inference", lifespan)
        assert is_serving(mesh.addresses["inference"])
        LOOP.call_soon_threadsafe(trouble.set)
        eventually(lambda: not is_serving(mesh.addresses["inference"]))
    assert "sweep died" in hosts[0].failure.message


async def test_work_that_ends_is_stopped_or_belongs_to_a_call_is_no_death():
    deaths = []

    async def fail():
        raise OverflowError

    async def call():
        async with in_background(fail()) as work:
            await asyncio.wait([work])
        return work.exception()

    with supervising(deaths.append):
        async with in_background(asyncio.sleep(0)), in_background(asyncio.Event().wait()):
            assert isinstance(await asyncio.create_task(call()), OverflowError)
        await asyncio.sleep(0)
    assert not deaths
