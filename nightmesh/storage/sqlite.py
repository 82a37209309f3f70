"""The embedded back end. One thread owns the connection, so the event loop never waits on the disk."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from nightmesh.core.errors import MeshError, Reason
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

Result = TypeVar("Result")

SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS spaces (space TEXT PRIMARY KEY, revision INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS entries (space TEXT, key TEXT, value BLOB, revision INTEGER, PRIMARY KEY (space, key));
CREATE INDEX IF NOT EXISTS entries_by_revision ON entries (space, revision, key);
CREATE TABLE IF NOT EXISTS receipts (space TEXT, id TEXT, result BLOB, expires REAL, PRIMARY KEY (space, id));
CREATE INDEX IF NOT EXISTS receipts_by_expiry ON receipts (expires);
CREATE TABLE IF NOT EXISTS leases (space TEXT PRIMARY KEY, token INTEGER NOT NULL, expires REAL NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""


class SqliteStore:
    kind = "sqlite"

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = path
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        check_format(self._value("PRAGMA user_version"), path)
        self._db.executescript(SCHEMA)

    @classmethod
    async def open(cls, path: Path) -> Self:
        return await asyncio.to_thread(cls, path)

    async def commit(
        self,
        space: str,
        expected_revision: int,
        values: Mapping[str, bytes | None],
        *,
        receipt: Receipt | None = None,
        fencing_token: int | None = None,
    ) -> int:
        def write() -> int:
            if fencing_token not in (None, self._lease_token(space)):
                raise fenced()
            if self._revision(space) != expected_revision:
                raise conflict()
            revision, now = expected_revision + 1, time.time()
            self._db.execute("REPLACE INTO spaces VALUES (?, ?)", (space, revision))
            rows = [(space, key, value, revision) for key, value in values.items()]
            self._db.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
            if receipt:
                self._db.execute("DELETE FROM receipts WHERE expires < ?", (now,))
                row = (space, receipt.request_id, receipt.result, now + RECEIPT_SECONDS)
                self._db.execute("REPLACE INTO receipts VALUES (?, ?, ?, ?)", row)
            return revision

        return await self._transaction("IMMEDIATE", write)

    async def changes(self, space: str, after_revision: int = 0) -> Changes:
        def read() -> Changes:
            query = "SELECT key, value, revision FROM entries WHERE space = ? AND revision > ? ORDER BY revision, key"
            revision = self._revision(space)
            rows = self._db.execute(query, (space, min(after_revision, revision)))
            return Changes(revision, [Entry(*row) for row in rows])

        return await self._transaction("DEFERRED", read)

    async def receipt(self, space: str, request_id: str) -> bytes | None:
        query = "SELECT result FROM receipts WHERE space = ? AND id = ? AND expires > ?"
        result: bytes | None = await self._transaction(
            "DEFERRED", lambda: self._value(query, space, request_id, time.time())
        )
        return result

    async def spaces(self, prefix: str) -> list[str]:
        query = "SELECT space FROM spaces WHERE space >= ?1 AND space < ?1 || char(0x10FFFF) ORDER BY space"
        return await self._transaction("DEFERRED", lambda: [space for (space,) in self._db.execute(query, (prefix,))])

    async def acquire(self, space: str, seconds: float) -> int | None:
        query = """INSERT INTO leases VALUES (?1, 1, ?2 + ?3)
            ON CONFLICT DO UPDATE SET token = token + 1, expires = ?2 + ?3 WHERE expires <= ?2 RETURNING token"""
        token: int | None = await self._transaction(
            "IMMEDIATE", lambda: self._value(query, space, time.time(), seconds)
        )
        return token

    async def renew(self, space: str, fencing_token: int, seconds: float) -> bool:
        query = "UPDATE leases SET expires = ? WHERE space = ? AND token = ? RETURNING 1"
        expires = time.time() + seconds
        return bool(await self._transaction("IMMEDIATE", lambda: self._value(query, expires, space, fencing_token)))

    async def fencing_token(self, space: str) -> int:
        return await self._transaction("DEFERRED", lambda: self._lease_token(space) or 0)

    async def restore(self, space: str, saved: Changes, fencing_token: int) -> None:
        def write() -> None:
            if self._revision(space):
                raise conflict()
            self._db.execute("REPLACE INTO spaces VALUES (?, ?)", (space, saved.revision))
            rows = [(space, each.key, each.value, each.revision) for each in saved.entries]
            self._db.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
            token = max(fencing_token, self._lease_token(space) or 0)
            self._db.execute("REPLACE INTO leases VALUES (?, ?, 0)", (space, token))

        await self._transaction("IMMEDIATE", write)

    async def scrub(self) -> None:
        # secure_delete can leave a copy behind where a page was split, and the log keeps old pages whole.
        await self._on_thread(lambda: self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);"))

    async def aclose(self) -> None:
        await self._on_thread(self._db.close)
        self._thread.shutdown()

    def _revision(self, space: str) -> int:
        return self._value("SELECT revision FROM spaces WHERE space = ?", space) or 0

    def _lease_token(self, space: str) -> int | None:
        token: int | None = self._value("SELECT token FROM leases WHERE space = ?", space)
        return token

    def _value(self, query: str, *parameters: object) -> Any:
        rows = self._db.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

    async def _transaction(self, mode: str, work: Callable[[], Result]) -> Result:
        def run() -> Result:
            with self._db:
                self._db.execute(f"BEGIN {mode}")
                return work()

        return await self._on_thread(run)

    async def _on_thread(self, work: Callable[[], Result]) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.OperationalError as error:
            raise MeshError(
                Reason.UNAVAILABLE, f"{self._path}: {error}.", "Check the disk, then call again."
            ) from error
