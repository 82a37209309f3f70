"""The shared back end, for Redis 7, Valkey or Redis Cluster.

A space's keys share one hash tag, so each operation is one script on one node.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisClusterException, RedisError

from nightmesh.core.errors import MeshError, Reason
from nightmesh.storage.redis_rewrite import FileRewriter
from nightmesh.storage.store import (
    FORMAT_VERSION,
    RECEIPT_SECONDS,
    Changes,
    Entry,
    Receipt,
    check_format,
    conflict,
    fenced,
)

TIMEOUT_SECONDS = 3
FENCED = -1
CONFLICT = -2

# `head` holds the revision and the lease; `log` scores each key with the revision that last changed it.
_KEYS = "local head, values, log, receipt = unpack(KEYS)\n"
_NOW = "local time = redis.call('TIME') local now = time[1] * 1000 + math.floor(time[2] / 1000)\n"
_COMMIT = f"""{_KEYS}
local expected, token, has_receipt, result = unpack(ARGV, 1, 4)
if token ~= '' and token ~= redis.call('HGET', head, 'token') then return {FENCED} end
if expected ~= (redis.call('HGET', head, 'revision') or '0') then return {CONFLICT} end
local revision = redis.call('HINCRBY', head, 'revision', 1)
for i = 5, #ARGV, 3 do
  local key, present, value = unpack(ARGV, i, i + 2)
  if present == '1' then redis.call('HSET', values, key, value) else redis.call('HDEL', values, key) end
  redis.call('ZADD', log, revision, key)
end
if has_receipt == '1' then redis.call('SET', receipt, result, 'EX', {RECEIPT_SECONDS}) end
return revision
"""
_RESTORE = f"""{_KEYS}
if redis.call('HEXISTS', head, 'revision') == 1 then return {CONFLICT} end
redis.call('HSET', head, 'revision', ARGV[1], 'token', math.max(ARGV[2], redis.call('HGET', head, 'token') or 0))
for i = 3, #ARGV, 4 do
  local key, present, value, revision = unpack(ARGV, i, i + 3)
  if present == '1' then redis.call('HSET', values, key, value) end
  redis.call('ZADD', log, revision, key)
end
return 1
"""
_CHANGES = f"""{_KEYS}
local changed, entries = redis.call('ZRANGE', log, '(' .. ARGV[1], '+inf', 'BYSCORE', 'WITHSCORES'), {{}}
for i = 1, #changed, 2 do
  entries[#entries + 1] = {{changed[i], redis.call('HGET', values, changed[i]), changed[i + 1]}}
end
return {{redis.call('HGET', head, 'revision') or '0', entries}}
"""
_ACQUIRE = f"""{_KEYS}{_NOW}
if tonumber(redis.call('HGET', head, 'expires') or 0) > now then return 0 end
redis.call('HSET', head, 'expires', now + ARGV[1])
return redis.call('HINCRBY', head, 'token', 1)
"""
_RENEW = f"""{_KEYS}{_NOW}
if redis.call('HGET', head, 'token') ~= ARGV[1] then return 0 end
redis.call('HSET', head, 'expires', now + ARGV[2])
return 1
"""


class RedisStore:
    kind = "redis"

    def __init__(self, client: Any, prefix: str) -> None:
        self._redis = client
        self._prefix = prefix
        self._rewriter = FileRewriter(client, prefix)

    @classmethod
    async def open(cls, url: str, prefix: str) -> Self:
        # One retry replaces a connection that Redis dropped. A commit that ran twice is a conflict.
        options: dict[str, Any] = {
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "retry": Retry(NoBackoff(), 1, (RedisConnectionError,)),
            "max_connections": 10_000,
            "protocol": 2,
        }
        try:
            client: Any = Redis.from_url(url, **options)
        except ValueError as error:
            raise MeshError(Reason.BAD_SETTING, f"NIGHTMESH_REDIS_URL: {error}.", "Use redis://host:port.") from None
        with _translated_errors():
            if (await client.info("cluster")).get("cluster_enabled"):
                await client.aclose()
                client = RedisCluster.from_url(url, **options)
            found = await client.set(f"{prefix}:format", FORMAT_VERSION, nx=True, get=True)
            check_format(int(found or FORMAT_VERSION), f"Redis, under {prefix},")
            if found and int(found) < FORMAT_VERSION:
                await client.set(f"{prefix}:format", FORMAT_VERSION)
        return cls(client, prefix)

    async def commit(
        self,
        space: str,
        expected_revision: int,
        values: Mapping[str, bytes | None],
        *,
        receipt: Receipt | None = None,
        fencing_token: int | None = None,
    ) -> int:
        if expected_revision == 0:
            await self._register(space)
        arguments: list[Any] = [expected_revision, "" if fencing_token is None else fencing_token]
        arguments += [1, receipt.result] if receipt else [0, b""]
        for key, value in values.items():
            arguments += [key, int(value is not None), value or b""]
        revision = await self._run(_COMMIT, space, *arguments, request_id=receipt.request_id if receipt else "")
        if revision == FENCED:
            raise fenced()
        if revision == CONFLICT:
            raise conflict()
        return int(revision)

    async def changes(self, space: str, after_revision: int = 0) -> Changes:
        revision, entries = await self._run(_CHANGES, space, after_revision)
        return Changes(int(revision), [Entry(key.decode(), value, int(score)) for key, value, score in entries])

    async def receipt(self, space: str, request_id: str) -> bytes | None:
        with _translated_errors():
            result: bytes | None = await self._redis.get(self._key(space, f"receipt:{request_id}"))
        return result

    async def spaces(self, prefix: str) -> list[str]:
        pattern = _starting_with(prefix)
        with _translated_errors():
            found = self._redis.sscan_iter(f"{self._prefix}:spaces", pattern, count=1000)
            return sorted({space.decode() async for space in found})

    async def acquire(self, space: str, seconds: float) -> int | None:
        return await self._run(_ACQUIRE, space, round(seconds * 1000)) or None

    async def renew(self, space: str, fencing_token: int, seconds: float) -> bool:
        return bool(await self._run(_RENEW, space, fencing_token, round(seconds * 1000)))

    async def fencing_token(self, space: str) -> int:
        with _translated_errors():
            return int(await self._redis.hget(self._key(space, "head"), "token") or 0)

    async def restore(self, space: str, saved: Changes, fencing_token: int) -> None:
        await self._register(space)
        arguments: list[Any] = [saved.revision, fencing_token]
        for entry in saved.entries:
            arguments += [entry.key, int(entry.value is not None), entry.value or b"", entry.revision]
        if await self._run(_RESTORE, space, *arguments) == CONFLICT:
            raise conflict()

    async def drop(self, space: str) -> None:
        keys = [self._key(space, part) for part in ("head", "values", "log")]
        with _translated_errors():
            receipts = self._redis.scan_iter(_starting_with(self._key(space, "receipt:")), count=10_000)
            await self._redis.delete(*keys, *[key async for key in receipts])
            await self._redis.srem(f"{self._prefix}:spaces", space)

    async def scrub(self) -> None:
        with _translated_errors():
            await self._rewriter.request()

    async def aclose(self) -> None:
        await self._rewriter.aclose()
        await self._redis.aclose()

    async def _register(self, space: str) -> None:
        """Adds it to the list of spaces. This comes before its first write, so that a crash cannot hide a space."""
        with _translated_errors():
            await self._redis.sadd(f"{self._prefix}:spaces", space)

    def _key(self, space: str, part: str) -> str:
        return f"{self._prefix}:{{{space}}}:{part}"

    async def _run(self, script: str, space: str, *arguments: Any, request_id: str = "") -> Any:
        keys = [self._key(space, part) for part in ("head", "values", "log", f"receipt:{request_id}")]
        with _translated_errors():
            return await self._redis.eval(script, len(keys), *keys, *arguments)


def _starting_with(prefix: str) -> str:
    """A glob pattern."""
    return re.sub(r"(\W)", r"\\\1", prefix) + "*"


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (RedisError, RedisClusterException) as error:
        hint = "Check Redis and NIGHTMESH_REDIS_URL, then call again."
        raise MeshError(Reason.UNAVAILABLE, f"Redis failed: {error}", hint) from error
