"""One narrow storage interface, on SQLite or on Redis."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from nightmesh.core.settings import Service, StoreSettings
from nightmesh.storage.sqlite import SqliteStore
from nightmesh.storage.store import Store


@asynccontextmanager
async def open_store(settings: StoreSettings, service: Service) -> AsyncIterator[Store]:
    store: Store
    if settings.redis_url:
        from nightmesh.storage.redis import RedisStore  # slow to import, and a laptop has no use for it

        store = await RedisStore.open(settings.redis_url.get_secret_value(), f"{settings.redis_prefix}:{service}")
    else:
        store = await SqliteStore.open(settings.home / "state" / f"{service}.db")
    async with aclosing(store):
        yield store
