"""Holds what users were told against git and the store's own files. Of the product it uses only the protos."""

import sqlite3
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from json import loads
from pathlib import Path

import psutil
import redis

from benchmarks.chaos.workload import STEPS, Witness
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.memory_pb2 import Record

LOST = "acknowledged write lost"
REWRITTEN = "green point lost or rewritten"
TWICE = "applied twice"
REFILLED = "budget refilled"
COME_BACK = "forgotten, and still there"
LEFT_OVER = "process left over"
GAVE_UP = "gave up"

Finding = tuple[str, str]
Stored = dict[tuple[str, str], bytes]  # by space and key


def read_sqlite(folder: Path) -> Stored:
    stored = {}
    for path in folder.glob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            rows = database.execute("SELECT space, key, value FROM entries JOIN contents ON contents.id = content_id")
            stored |= {(space, key): value for space, key, value in rows}
    return stored


def read_redis(client: redis.Redis) -> Stored:
    return {
        (name.decode().partition("{")[2].partition("}")[0], key.decode()): value
        for name in client.scan_iter("*:values")
        for key, value in client.hgetall(name).items()
    }


def check(witness: Witness, stored: Stored, repository: Path) -> Iterator[Finding]:
    yield from _check_writes(witness, stored)
    everything = b"\0".join(stored.values())
    yield from ((COME_BACK, value) for value in witness.forgotten if value.encode() in everything)
    for name, reports in witness.reports.items():
        ledger = {key: value for (space, key), value in sorted(stored.items()) if space == f"run/{name}"}
        events = [pb.RunEvent.FromString(value) for key, value in ledger.items() if key.startswith("event/")]
        if not events or [event.sequence for event in events] != list(range(1, len(events) + 1)):
            yield LOST, f"{name} has gaps in its ledger"
            continue
        yield from _check_green_points(name, reports, events, repository)
        yield from _check_budget(name, reports, events, loads(ledger["clock"])["wall_seconds"])
        yield from ((GAVE_UP, f"{name}: {report.detail}") for report in reports if report.outcome == pb.OUTCOME_FAILED)
    yield from ((GAVE_UP, error) for error in witness.errors)


def check_processes() -> Iterator[Finding]:
    """This process is the first of its namespace, so every orphan becomes its child."""
    for process in psutil.Process().children(recursive=True):
        if process.status() != psutil.STATUS_ZOMBIE:
            yield LEFT_OVER, " ".join(process.cmdline())


def _check_writes(witness: Witness, stored: Stored) -> Iterator[Finding]:
    values = Counter[str]()
    texts = Counter[str]()
    for (_, key), value in stored.items():
        if key.startswith("record/"):
            values[Record.FromString(value).fact.value] += 1
        elif key.startswith(("turn/", "archive/")):
            turns = [pb.Turn.FromString(value)] if key.startswith("turn/") else pb.Session.Chunk.FromString(value).turns
            texts.update(turn.text.rstrip(".").rpartition(" ")[2] for turn in turns)
    for acknowledged, found in ((witness.records, values), (witness.turns, texts)):
        yield from ((TWICE if found[text] else LOST, text) for text in acknowledged if found[text] != 1)
    yield from ((LOST, f"the rule {rule}") for rule in witness.lost_rules)


def _check_green_points(
    name: str, reports: list[pb.Report], events: list[pb.RunEvent], repository: Path
) -> Iterator[Finding]:
    def git(*arguments: str) -> list[str]:
        return subprocess.run(["git", "-C", repository, *arguments], capture_output=True, text=True).stdout.split()

    words = git("log", "--reverse", "--format=%H %(trailers:key=Nightmesh-Item,valueonly)", f"main..nightmesh/{name}")
    in_git = list(zip(words[1::2], words[::2], strict=True))
    in_ledger = [
        (event.attempt_ended.item, event.attempt_ended.commit) for event in events if event.attempt_ended.commit
    ]
    reported = {(item.id, item.commit) for report in reports for item in report.items if item.commit}
    if in_git != in_ledger or not reported <= set(in_git):
        yield REWRITTEN, f"{name}: git has {in_git}, and the ledger {in_ledger}"
    items = [item for item, _ in in_git]
    if (lines := git("show", f"nightmesh/{name}:lines.txt")) != items or len(set(items)) < len(items):
        yield TWICE, f"{name}: {lines} for the items {items}"


def _check_budget(name: str, reports: list[pb.Report], events: list[pb.RunEvent], wall: float) -> Iterator[Finding]:
    tokens = sum(event.replied.usage.prompt_tokens + event.replied.usage.completion_tokens for event in events)
    spent = [*((report.tokens, report.wall.ToMilliseconds()) for report in reports), (tokens, wall * 1000 + 1)]
    for before, after in pairwise(spent):
        if after[0] < before[0] or after[1] < before[1]:
            yield REFILLED, f"{name}: tokens and milliseconds went from {before} to {after}"
    if (attempts := sum(event.HasField("attempt_ended") for event in events)) > STEPS:
        yield REFILLED, f"{name}: {attempts} attempts in {STEPS} steps"
