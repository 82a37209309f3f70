"""Taking back what a turn did to files and to memory."""

from collections.abc import Sequence

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.memory_pb2 import UndoRequest
from nightmesh.v1.tools_pb2 import UndoChangesRequest
from nightmesh_harness.peers import Peers


async def undo_latest(peers: Peers, user: str, turns: Sequence[pb.Turn]) -> pb.UndoTurnResponse:
    """A turn that has been undone has nothing left to take back, so each call reaches one turn further."""
    undone = pb.UndoTurnResponse()
    for turn in reversed(turns):
        if turn.change_set:  # first, since this is the part that can refuse
            request = UndoChangesRequest(workspace=turn.workspace, change_set=turn.change_set)
            undone.restored_paths.extend((await peers.tools.UndoChanges(request)).paths)
        change = turn.observed
        if change.written or change.quarantined or change.hidden:
            effects = (await peers.memory.Undo(UndoRequest(user=user, effects=change))).effects
            undone.erased_record_ids.extend(effects.erased)
            undone.restored_record_ids.extend(effects.written)
        if undone.ByteSize():
            break
    return undone
