"""A turn's dealings with memory. If memory is down, the turn goes on and says so."""

import asyncio
from collections.abc import Sequence

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import memory_pb2
from nightmesh_harness.chat.forgetting import MEMORY_SECONDS, records_said, records_shown
from nightmesh_harness.peers import Peers

MAX_HELD_FACTS = 256
FETCHES_AT_ONCE = 4


async def consult_memory(peers: Peers, request: pb.ChatRequest, turn: pb.Turn, *, is_new: bool) -> None:
    """Fills in the turn's `probe` and `observed`. The question is judged before its own facts are stored."""
    records: list[memory_pb2.Record] = []
    try:
        if request.memory != pb.MEMORY_MODE_OFF:
            probe = memory_pb2.ProbeRequest(user=request.user, query=request.text, with_records=True)
            turn.probe.CopyFrom(await peers.memory.Probe(probe, timeout=MEMORY_SECONDS))
            records += turn.probe.records
            turn.probe.ClearField("records")
        if may_write(request) and is_new:
            records += await _observe(peers, request, turn)
    except MeshError as error:
        if not error.is_transient:
            raise
        turn.memory_error = error.message
    by_id = {record.id: record for record in records}
    turn.facts.extend(_held(by_id[record_id]) for record_id in _unheld(turn) if record_id in by_id)


async def hold_facts(peers: Peers, user: str, turn: pb.Turn) -> None:
    """Fetches the words of the records that the turn still lacks. Memory has none once they are erased."""
    places = asyncio.Semaphore(FETCHES_AT_ONCE)

    async def fetch(record_id: str) -> pb.HeldFact | None:
        request = memory_pb2.GetRecordRequest(user=user, target=memory_pb2.Target(id=record_id))
        try:
            async with places:
                record = (await peers.memory.GetRecord(request, timeout=MEMORY_SECONDS)).record
        except MeshError:
            # The request to forget may quote it. For any other record, the turn has words that can stand in.
            return pb.HeldFact(record_id=record_id, text=turn.text) if record_id in turn.observed.hidden else None
        return _held(record)

    turn.facts.extend(filter(None, await asyncio.gather(*map(fetch, _unheld(turn)))))


def may_write(request: pb.ChatRequest) -> bool:
    return request.memory not in (pb.MEMORY_MODE_OFF, pb.MEMORY_MODE_READ_ONLY)


def origin_of(request: pb.ChatRequest) -> memory_pb2.Origin:
    return memory_pb2.Origin(session=request.session, source_id=request.request_id[:MAX_NAME_CHARACTERS])


async def _observe(peers: Peers, request: pb.ChatRequest, turn: pb.Turn) -> Sequence[memory_pb2.Record]:
    said = memory_pb2.ObserveRequest(
        request_id=request.request_id,
        user=request.user,
        text=request.text,
        origin=origin_of(request),
        with_records=True,
    )
    try:
        response = await peers.memory.Observe(said, timeout=MEMORY_SECONDS)
    except MeshError as error:
        if error.reason not in (Reason.MEMORY_DISABLED, Reason.MEMORY_READ_ONLY):
            raise
        return []
    turn.observed.CopyFrom(response.effects)
    outdated = {*turn.observed.superseded, *turn.observed.linked, *turn.observed.hidden}
    for items in (turn.probe.evidence, turn.probe.instructions):
        for item in [item for item in items if item.record_id in outdated]:
            items.remove(item)
    return response.records


def _unheld(turn: pb.Turn) -> list[str]:
    """The records that the turn said, was shown or hid, and whose words it does not have."""
    record_ids = list(dict.fromkeys([*turn.observed.hidden, *records_said(turn), *records_shown(turn)]))
    known = {fact.record_id for fact in turn.facts}
    return [record_id for record_id in record_ids[:MAX_HELD_FACTS] if record_id not in known]


def _held(record: memory_pb2.Record) -> pb.HeldFact:
    return pb.HeldFact(record_id=record.id, text=record.text, value=record.fact.value)
