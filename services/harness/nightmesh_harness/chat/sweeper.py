"""Applying what has been forgotten to sessions that nobody opens."""

import asyncio
from collections import defaultdict

import structlog

from nightmesh.core.errors import MeshError
from nightmesh.storage.store import Store
from nightmesh_harness.chat.forgetting import read_feed
from nightmesh_harness.chat.sessions import Sessions
from nightmesh_harness.chat.stored_session import SPACE_PREFIX
from nightmesh_harness.peers import Peers


class SessionSweeper:
    def __init__(self, store: Store, peers: Peers, sessions: Sessions) -> None:
        self._store = store
        self._peers = peers
        self._sessions = sessions
        # A user's name and how far their feed has been read, by the part of a space that stands for them.
        self._cursors: dict[str, tuple[str, int]] = {}
        self._swept: set[str] = set()

    async def serve(self, interval_seconds: float) -> None:
        while True:
            await asyncio.sleep(interval_seconds)
            try:
                by_owner = defaultdict(list)
                for space in await self._store.spaces(SPACE_PREFIX):
                    by_owner[space.rpartition("/")[0]].append(space)
                for owner, spaces in by_owner.items():
                    await self._sweep(owner, spaces)
            except MeshError as error:
                structlog.get_logger().warning("cannot sweep sessions yet", reason=error.reason)

    async def _sweep(self, owner: str, spaces: list[str]) -> None:
        user, revision = self._cursors.get(owner, ("", 0))
        if user:
            feed = await read_feed(self._peers, user, revision)
            revision = feed.revision
            if not feed.forgotten and not feed.user_erased:
                # A new session's first turn may have been under way when the feed was last read.
                spaces = [space for space in spaces if space not in self._swept]
        for space in spaces:
            user = await self._sessions.sweep(space) or user
            self._swept.add(space)
        self._cursors[owner] = user, revision
