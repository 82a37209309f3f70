"""The embedded back end. One thread does the writing and the long reads, so the event loop never waits for a sync.

Most calls only ask whether something is new. That is one row, read on the loop through a second connection:
it takes less time than handing the call to a thread, and in WAL mode it never queues behind a commit.

When SQLite moves a row between pages it can leave a copy behind, which `secure_delete` does not reach.
So values live in `contents`, whose rows never move: they are only appended, and a deleted one is overwritten
with zeros where it lies. An erasure then costs only its own bytes, and the file is compacted now and then.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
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

PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
TABLES = (
    "spaces (space TEXT PRIMARY KEY, revision INTEGER NOT NULL)",
    "entries (space TEXT, key TEXT, content_id INTEGER, revision INTEGER, PRIMARY KEY (space, key))",
    "contents (id INTEGER PRIMARY KEY, value BLOB NOT NULL)",
    "receipts (space TEXT, id TEXT, result BLOB, expires REAL, PRIMARY KEY (space, id))",
    "leases (space TEXT PRIMARY KEY, token INTEGER NOT NULL, expires REAL NOT NULL)",
    # One row. `must_compact` is set while the file may hold stray copies of values, or a dropped name.
    "upkeep (zeroed_bytes INTEGER NOT NULL, must_compact INTEGER NOT NULL)",
)
INDEXES = (
    "entries_by_revision ON entries (space, revision, key, content_id)",
    "receipts_by_expiry ON receipts (expires)",
)
FROM_FORMAT_1 = (
    "INSERT INTO contents SELECT rowid, value FROM entries_1 WHERE value IS NOT NULL",
    "INSERT INTO entries SELECT space, key, iif(value IS NULL, NULL, rowid), revision FROM entries_1",
    "DROP TABLE entries_1",
)
REVISION = "SELECT revision FROM spaces WHERE space = ?"
# The file is compacted once zeros are half of it, and at least this much.
MIN_ZEROED_BYTES = 16 * 2**20


class SqliteStore:
    kind = "sqlite"

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = path
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        check_format(self._value("PRAGMA user_version"), path)
        self._db.executescript(PRAGMAS)
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._upgrade()
        self._scrub()
        self._reader = sqlite3.connect(path, isolation_level=None, check_same_thread=False)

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
            revision = expected_revision + 1
            now = time.time()
            self._db.execute("REPLACE INTO spaces VALUES (?, ?)", (space, revision))
            for key, value in values.items():
                self._write(space, Entry(key, value, revision))
            if receipt:
                self._db.execute("DELETE FROM receipts WHERE expires < ?", (now,))
                row = (space, receipt.request_id, receipt.result, now + RECEIPT_SECONDS)
                self._db.execute("REPLACE INTO receipts VALUES (?, ?, ?, ?)", row)
            return revision

        def write_and_compact() -> int:
            revision = self._in_transaction("IMMEDIATE", write)
            if self._is_mostly_zeros():
                with suppress(sqlite3.OperationalError):  # the commit stands, and a later one compacts
                    self._compact()
            return revision

        return await self._on_thread(write_and_compact)

    async def changes(self, space: str, after_revision: int = 0) -> Changes:
        def read() -> Changes:
            query = """SELECT key, value, revision FROM entries LEFT JOIN contents ON contents.id = content_id
                WHERE space = ? AND revision > ? ORDER BY revision, key"""
            revision = self._revision(space)
            rows = self._db.execute(query, (space, min(after_revision, revision)))
            return Changes(revision, list(map(Entry._make, rows)))

        latest = self._look_up(REVISION, space) or 0
        if latest <= after_revision:
            return Changes(latest, [])
        return await self._transaction("DEFERRED", read)

    async def receipt(self, space: str, request_id: str) -> bytes | None:
        query = "SELECT result FROM receipts WHERE space = ? AND id = ? AND expires > ?"
        result: bytes | None = self._look_up(query, space, request_id, time.time())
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
            for entry in saved.entries:
                self._write(space, entry)
            token = max(fencing_token, self._lease_token(space) or 0)
            self._db.execute("REPLACE INTO leases VALUES (?, ?, 0)", (space, token))

        await self._transaction("IMMEDIATE", write)

    async def drop(self, space: str) -> None:
        def write() -> None:
            for table in ("spaces", "entries", "receipts", "leases"):
                self._db.execute(f"DELETE FROM {table} WHERE space = ?", (space,))
            self._db.execute("UPDATE upkeep SET must_compact = 1")

        await self._transaction("IMMEDIATE", write)

    async def scrub(self) -> None:
        await self._on_thread(self._scrub)

    async def aclose(self) -> None:
        self._reader.close()
        await self._on_thread(self._db.close)
        self._thread.shutdown()

    def _upgrade(self) -> None:
        found = self._value("PRAGMA user_version")
        if found == FORMAT_VERSION:
            return
        if found == 1:
            self._db.execute("ALTER TABLE entries RENAME TO entries_1")
        for table in TABLES:
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        if found == 1:
            for statement in FROM_FORMAT_1:
                self._db.execute(statement)
        for index in INDEXES:
            self._db.execute(f"CREATE INDEX IF NOT EXISTS {index}")
        self._db.execute("INSERT INTO upkeep VALUES (0, ?)", (found == 1,))
        self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _write(self, space: str, entry: Entry) -> None:
        old_id = self._value("SELECT content_id FROM entries WHERE space = ? AND key = ?", space, entry.key)
        if old_id is not None:
            with self._db.blobopen("contents", "value", old_id) as old:
                size = len(old)
                old.write(bytes(size))
            self._db.execute("UPDATE upkeep SET zeroed_bytes = zeroed_bytes + ?", (size,))
        content_id = None
        if entry.value is not None:
            content_id = self._db.execute("INSERT INTO contents (value) VALUES (?)", (entry.value,)).lastrowid
        self._db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", (space, entry.key, content_id, entry.revision))

    def _scrub(self) -> None:
        if self._value("SELECT must_compact FROM upkeep"):
            self._compact()
        # The log keeps old pages whole.
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _is_mostly_zeros(self) -> bool:
        zeroed: int = self._value("SELECT zeroed_bytes FROM upkeep")
        if zeroed < MIN_ZEROED_BYTES:
            return False
        size: int = self._value("PRAGMA page_count") * self._value("PRAGMA page_size")
        return 2 * zeroed > size

    def _compact(self) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            in_use = "SELECT content_id FROM entries WHERE content_id IS NOT NULL"
            self._db.execute(f"DELETE FROM contents WHERE id NOT IN ({in_use})")
            self._db.execute("UPDATE upkeep SET zeroed_bytes = 0, must_compact = 1")
        self._db.execute("VACUUM")
        self._db.execute("UPDATE upkeep SET must_compact = 0")

    def _revision(self, space: str) -> int:
        return self._value(REVISION, space) or 0

    def _lease_token(self, space: str) -> int | None:
        token: int | None = self._value("SELECT token FROM leases WHERE space = ?", space)
        return token

    def _value(self, query: str, *parameters: object) -> Any:
        return _first_value(self._db.execute(query, parameters))

    def _look_up(self, query: str, *parameters: object) -> Any:
        with self._translated_errors():
            return _first_value(self._reader.execute(query, parameters))

    async def _transaction(self, mode: str, work: Callable[[], Result]) -> Result:
        return await self._on_thread(lambda: self._in_transaction(mode, work))

    def _in_transaction(self, mode: str, work: Callable[[], Result]) -> Result:
        with self._db:
            self._db.execute(f"BEGIN {mode}")
            return work()

    async def _on_thread(self, work: Callable[[], Result]) -> Result:
        with self._translated_errors():
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            hint = "Check the disk, then call again."
            raise MeshError(Reason.UNAVAILABLE, f"{self._path}: {error}.", hint) from error


def _first_value(cursor: sqlite3.Cursor) -> Any:
    rows = cursor.fetchall()
    return rows[0][0] if rows else None
