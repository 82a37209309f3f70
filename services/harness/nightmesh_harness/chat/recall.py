"""A turn's dealings with memory. If memory is down, the turn goes on and says so."""

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import memory_pb2
from nightmesh_harness.chat.forgetting import MEMORY_SECONDS
from nightmesh_harness.chat.history import History
from nightmesh_harness.peers import Peers


async def consult_memory(peers: Peers, request: pb.ChatRequest, history: History, turn: pb.Turn) -> None:
    """Fills in the turn's `probe` and `observed`. The question is judged before its own facts are stored."""
    try:
        if request.memory != pb.MEMORY_MODE_OFF:
            probe = memory_pb2.ProbeRequest(user=request.user, query=request.text)
            turn.probe.CopyFrom(await peers.memory.Probe(probe, timeout=MEMORY_SECONDS))
        if may_write(request) and not history.under_way:
            await _observe(peers, request, turn)
        await history.catch_up(turn)
    except MeshError as error:
        if not error.passes:
            raise
        turn.memory_error = error.message


def may_write(request: pb.ChatRequest) -> bool:
    return request.memory not in (pb.MEMORY_MODE_OFF, pb.MEMORY_MODE_READ_ONLY)


def origin_of(request: pb.ChatRequest) -> memory_pb2.Origin:
    return memory_pb2.Origin(session=request.session, source_id=request.request_id[:MAX_NAME_CHARACTERS])


async def _observe(peers: Peers, request: pb.ChatRequest, turn: pb.Turn) -> None:
    said = memory_pb2.ObserveRequest(
        request_id=request.request_id, user=request.user, text=request.text, origin=origin_of(request)
    )
    try:
        turn.observed.CopyFrom((await peers.memory.Observe(said, timeout=MEMORY_SECONDS)).effects)
    except MeshError as error:
        if error.reason not in (Reason.MEMORY_DISABLED, Reason.MEMORY_READ_ONLY):
            raise
    outdated = {*turn.observed.superseded, *turn.observed.hidden}
    for item in [item for item in turn.probe.evidence if item.record_id in outdated]:
        turn.probe.evidence.remove(item)
