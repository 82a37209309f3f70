"""The calls on a managed workspace, each a few steps on its branch and its files."""

import uuid
from functools import partial

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server.background import to_completion
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.git.branch import Branch
from nightmesh_tools.git.worktree import Worktree
from nightmesh_tools.sandbox.runner import Runner
from nightmesh_tools.workspaces.full_disk import full_disk, is_full
from nightmesh_tools.workspaces.removal import remove_tree
from nightmesh_tools.workspaces.workspace import Workspace


def open_copy(workspace: Workspace) -> pb.OpenWorkspaceResponse:
    worktree = Worktree(workspace)
    response = Branch(workspace).open(before_moving=worktree.discard)
    if not workspace.is_checked_out:
        worktree.restore()
    return response


def delete(workspace: Workspace, _: pb.DeleteWorkspaceRequest) -> None:
    branch = Branch(workspace)
    if workspace.is_checked_out and not branch.is_published:
        message = f"{workspace.record.id} holds commits that are not published."
        raise MeshError(Reason.GIT_FAILED, message, "Call OpenWorkspace, or `nightmesh run` again, to publish them.")
    # Renamed first, so that a crash cannot leave half a workspace under its name.
    remove_tree(workspace.state.rename(workspace.state.with_name(f".deleted-{uuid.uuid4().hex}")))


async def set_up(runner: Runner, workspace: Workspace, request: pb.SetUpRequest) -> pb.SetUpResponse:
    worktree = Worktree(workspace)
    if (await to_completion(worktree.read_set_up)).command == request.command:
        return pb.SetUpResponse()
    await to_completion(worktree.forget_set_up)
    await runner.forget_set_up(workspace)
    if not request.command:
        return pb.SetUpResponse()
    result = await runner.set_up(workspace, request.command, network=request.network)
    if result.exit_code == 0:
        await to_completion(worktree.record_set_up, request.command)
    return pb.SetUpResponse(result=result)


def snapshot(workspace: Workspace, _: pb.SnapshotRequest) -> pb.SnapshotResponse:
    worktree = Worktree(workspace)
    if is_full(workspace.state):
        # The work itself may have filled it. Then it is the attempt that fails, and otherwise it is an outage.
        worktree.restore()
        if not is_full(workspace.state):
            raise MeshError(Reason.GIT_FAILED, "The changes filled the disk, and are undone.", "Write less.")
        raise full_disk(workspace.state)
    return worktree.snapshot()


async def run_check(runner: Runner, workspace: Workspace, request: pb.RunCheckRequest) -> pb.RunCheckResponse:
    worktree = Worktree(workspace)
    if request.snapshot:
        await to_completion(worktree.check_snapshot, request.snapshot)
    whole = request.snapshot or "HEAD"
    tree = whole
    if request.only_paths or request.omit_paths:
        only = set(request.only_paths)
        omit = set(request.omit_paths)
        tree = await to_completion(partial(worktree.part_of, whole, only=only, omit=omit))
    try:
        await to_completion(worktree.restore, tree)
        result = await runner.run(workspace, request.command, request.timeout_seconds)
    finally:
        if tree != whole:  # the attempt may go on, and must find all of its work
            await to_completion(worktree.restore, whole)
    if result.exit_code and is_full(workspace.state):
        await to_completion(worktree.restore, whole)
        if is_full(workspace.state):
            raise full_disk(workspace.state)
    return pb.RunCheckResponse(result=result)


def commit(workspace: Workspace, request: pb.CommitRequest) -> pb.CommitResponse:
    worktree = Worktree(workspace)
    worktree.check_snapshot(request.snapshot)
    response = Branch(workspace).commit(request)
    worktree.restore()
    return response


def rollback(workspace: Workspace, _: pb.RollbackRequest) -> pb.RollbackResponse:
    Worktree(workspace).restore()
    return pb.RollbackResponse(head=Branch(workspace).head)
