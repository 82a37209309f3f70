import asyncio

from nightmesh.server.limiter import MAX_CALLS, MAX_CALLS_PER_USER, PerUserLimiter
from tests.support.helpers import fails_with


async def hold(limiter, user, entered, release):
    async with limiter.slot(user):
        entered.append(user)
        await release.wait()


async def test_a_busy_user_waits_and_is_refused_while_others_are_served():
    limiter = PerUserLimiter(at_once=2)
    entered = []
    release = asyncio.Event()
    async with asyncio.TaskGroup() as calls:
        for user in [*["busy"] * MAX_CALLS_PER_USER, "quiet"]:
            calls.create_task(hold(limiter, user, entered, release))
        await asyncio.sleep(0)
        assert entered == ["busy", "busy", "quiet"]
        with fails_with("QUEUE_FULL", "This user") as refused:
            await hold(limiter, "busy", entered, release)
        assert refused.value.retry_after
        release.set()
    assert len(entered) == MAX_CALLS_PER_USER + 1


async def test_a_full_service_refuses_and_cancelled_calls_give_their_places_back():
    limiter = PerUserLimiter(at_once=1)
    entered = []
    release = asyncio.Event()
    calls = [asyncio.create_task(hold(limiter, str(n // 2), entered, release)) for n in range(MAX_CALLS)]
    await asyncio.sleep(0)
    with fails_with("QUEUE_FULL", "The service"):
        await hold(limiter, "late", entered, release)
    for call in calls:
        call.cancel()
    await asyncio.wait(calls)
    release.set()
    await hold(limiter, "0", entered, release)
    assert entered[-1] == "0"
