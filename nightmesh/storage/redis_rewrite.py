"""Having Redis rewrite its files, which keep deleted values until it does."""

import asyncio
from typing import Any

import structlog
from redis.asyncio import RedisCluster
from redis.exceptions import RedisClusterException, RedisError, ResponseError

POLL_SECONDS = 0.1
# A rewrite copies the whole data set, so erasures that come close together share one.
PAUSE_SECONDS = 30


class FileRewriter:
    """Requests are counted in Redis, so that one outlives the process that made it."""

    def __init__(self, client: Any, prefix: str) -> None:
        self._redis = client
        self._key = f"{prefix}:rewrites"
        self._wanted = asyncio.Event()
        self._wanted.set()
        self._task = asyncio.create_task(self._serve())

    async def request(self) -> None:
        await self._redis.hincrby(self._key, "requested", 1)
        self._wanted.set()

    async def aclose(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _serve(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            try:
                requested, done = await self._redis.hmget(self._key, "requested", "done")
                if requested == done:
                    continue
                for node in self._nodes():
                    await self._rewrite(node)
                await self._redis.hset(self._key, "done", requested)
            except ResponseError as error:
                structlog.get_logger().warning("Redis keeps erased text in its files", error=str(error))
            except (RedisError, RedisClusterException):
                self._wanted.set()  # it is unreachable for now
            except Exception:  # later erasures still need this task
                structlog.get_logger().exception("Redis keeps erased text in its files")
            await asyncio.sleep(PAUSE_SECONDS)

    def _nodes(self) -> list[dict[str, Any]]:
        """For each server, the options that send a command to it."""
        if isinstance(self._redis, RedisCluster):
            return [{"target_nodes": node} for node in self._redis.get_nodes()]
        return [{}]

    async def _rewrite(self, node: dict[str, Any]) -> None:
        # A rewrite that is already running began before the deletion, and still holds the values.
        status = await self._wait_until_idle(node)
        if status["aof_enabled"]:
            await self._redis.execute_command("BGREWRITEAOF", **node)
            status = await self._wait_until_idle(node)
        if status.get("rdb_saves") or (await self._redis.config_get("save", **node))["save"]:
            await self._redis.execute_command("BGSAVE", "SCHEDULE", **node)
            status = await self._wait_until_idle(node)
        if "err" in (status["aof_last_bgrewrite_status"], status["rdb_last_bgsave_status"]):
            raise ResponseError("The rewrite failed. See Redis's log.")

    async def _wait_until_idle(self, node: dict[str, Any]) -> dict[str, Any]:
        busy = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")
        while True:
            status: dict[str, Any] = await self._redis.info("persistence", **node)
            if not any(status[name] for name in busy):
                return status
            await asyncio.sleep(POLL_SECONDS)
