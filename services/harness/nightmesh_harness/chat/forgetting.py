"""What memory's change feed says has been forgotten, and taking it out of stored turns."""

from collections.abc import Collection, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field

from nightmesh.server.downstream import responses_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh.v1.harness_pb2 import HeldFact, Turn
from nightmesh_harness.chat.redaction import Redactor
from nightmesh_harness.peers import Peers

MEMORY_SECONDS = 30
FORGOTTEN = (pb.RECORD_STATE_RETRACTED, pb.RECORD_STATE_ERASED)


@dataclass
class Feed:
    """Memory's changes since some revision."""

    revision: int  # how far it was read
    forgotten: set[str] = field(default_factory=set)
    changed: dict[str, int] = field(default_factory=dict)  # every record in it, with its latest revision
    user_erased: bool = False

    def changed_after(self, revision: int) -> list[str]:
        return [record_id for record_id, changed_at in self.changed.items() if changed_at > revision]


async def read_feed(peers: Peers, user: str, after_revision: int) -> Feed:
    request = pb.WatchChangesRequest(user=user, after_revision=after_revision)
    feed = Feed(after_revision)
    async with aclosing(responses_of(peers.memory.WatchChanges(request, timeout=MEMORY_SECONDS))) as batches:
        async for batch in batches:
            feed.revision = batch.revision
            feed.user_erased |= batch.user_erased
            for change in batch.changes:
                feed.changed[change.record_id] = batch.revision
                if change.state in FORGOTTEN:
                    feed.forgotten.add(change.record_id)
    return feed


def records_said(turn: Turn) -> list[str]:
    said = turn.observed
    return [*said.written, *said.repeated, *said.quarantined, *said.remarks]


def records_shown(turn: Turn) -> list[str]:
    return [*(item.record_id for item in (*turn.probe.evidence, *turn.probe.instructions)), *turn.read_record_ids]


def records_in(turn: Turn) -> set[str]:
    return {*records_said(turn), *records_shown(turn), *(fact.record_id for fact in turn.facts)}


def facts_in(turns: Iterable[Turn], record_ids: Collection[str] | None = None) -> list[HeldFact]:
    """The words of those records, or of all, as the turns held them."""
    facts = []
    for turn in turns:
        kept = {fact.record_id: fact for fact in turn.facts}
        for record_id in records_in(turn):
            if record_ids is None or record_id in record_ids:
                facts.append(kept.get(record_id) or HeldFact(record_id=record_id, text=_nearest_words(turn, record_id)))
    return [fact for fact in facts if fact.text or fact.value]


def redacted(turn: Turn, redactor: Redactor, record_ids: Collection[str]) -> Turn:
    held = {record_id for record_id in records_in(turn) if record_id in record_ids}
    clean = Turn()
    clean.CopyFrom(turn)

    def redact(text: str) -> str:
        return redactor.redact(text, held)

    clean.text = redact(turn.text)
    clean.answer = redact(turn.answer)
    clean.unsupported[:] = map(redact, turn.unsupported)
    for use in clean.tool_uses:
        use.call.arguments_json = redact(use.call.arguments_json)
        use.result.text = redact(use.result.text)
        for change in use.result.changes:
            change.diff = redact(change.diff)
    for item in (*clean.probe.evidence, *clean.probe.instructions):
        item.text = "" if item.record_id in held else redactor.redact(item.text)

    # An empty fact shows that the record has been dealt with, so the feed can be read twice without harm.
    others = [fact for fact in turn.facts if fact.record_id not in held]
    del clean.facts[:]
    for fact in others:
        clean.facts.add(record_id=fact.record_id, text=redactor.redact(fact.text), value=redactor.redact(fact.value))
    clean.facts.extend(HeldFact(record_id=record_id) for record_id in sorted(held))
    return clean


def _nearest_words(turn: Turn, record_id: str) -> str:
    """For a record whose own words the turn lacks, as in format 1: the smallest text that is known to hold them."""
    for item in (*turn.probe.evidence, *turn.probe.instructions):
        if item.record_id == record_id:
            return item.text
    if record_id in turn.read_record_ids and not turn.memory_error:
        return "\n".join(use.result.text for use in turn.tool_uses if use.call.name == "memory_read")
    return turn.text
