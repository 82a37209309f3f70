"""What memory's change feed says has been forgotten, and which records a turn held."""

from contextlib import aclosing
from dataclasses import dataclass, field

from nightmesh.server.downstream import responses_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh.v1.harness_pb2 import Turn
from nightmesh_harness.peers import Peers

MEMORY_SECONDS = 30
FORGOTTEN = (pb.RECORD_STATE_RETRACTED, pb.RECORD_STATE_ERASED)


@dataclass
class Forgotten:
    revision: int  # how far the feed was read
    records: dict[str, int] = field(default_factory=dict)  # each with the revision at which it went
    user_erased_at: int = 0
    changed: dict[str, int] = field(default_factory=dict)  # every record in the feed, with its latest revision


async def forgotten_since(peers: Peers, user: str, revision: int) -> Forgotten:
    request, found = pb.WatchChangesRequest(user=user, after_revision=revision), Forgotten(revision)
    async with aclosing(responses_of(peers.memory.WatchChanges(request, timeout=MEMORY_SECONDS))) as feed:
        async for batch in feed:
            found.revision = batch.revision
            found.changed |= {each.record_id: batch.revision for each in batch.changes}
            found.records |= {each.record_id: batch.revision for each in batch.changes if each.state in FORGOTTEN}
            found.user_erased_at = batch.revision if batch.user_erased else found.user_erased_at
    return found


def records_in(turn: Turn) -> set[str]:
    said, shown = turn.observed, (item.record_id for item in turn.probe.evidence)
    return {*said.written, *said.repeated, *said.quarantined, *turn.read_record_ids, *shown}
