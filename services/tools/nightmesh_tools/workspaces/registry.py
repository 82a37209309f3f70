"""The workspaces that the service has opened, and who may change each."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pathspec import GitIgnoreSpec

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.core.files import save_atomically
from nightmesh.core.names import RUN_NAME, is_git_url
from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.server.locks import Locks
from nightmesh.storage.store import fenced, opaque
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.settings import ToolsSettings
from nightmesh_tools.workspaces.full_disk import reporting_a_full_disk
from nightmesh_tools.workspaces.workspace import RECORD, Workspace

MANAGED_PREFIX = "run-"


class Workspaces:
    def __init__(self, settings: ToolsSettings) -> None:
        self._roots = settings.workspace_roots
        self._home = settings.home
        self._folder = settings.home / "workspaces"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._locks = Locks()

    def get(self, workspace_id: str) -> Workspace:
        if not (workspace := self.find(workspace_id)):
            raise MeshError(Reason.WORKSPACE_NOT_FOUND, f"No workspace is {workspace_id!r}.", "Call OpenWorkspace.")
        if workspace.record.HasField("in_place") and self._in_place_folder(str(workspace.root)) != workspace.root:
            raise MeshError(Reason.PATH_OUTSIDE, f"{workspace.root} has become a link.", "Call OpenWorkspace again.")
        return workspace

    def find(self, workspace_id: str) -> Workspace | None:
        state = self._folder / workspace_id
        if re.fullmatch(r"\w[\w.@-]{0,80}", workspace_id) and (state / RECORD).exists():
            return Workspace(pb.Workspace.FromString((state / RECORD).read_bytes()), state)
        return None

    def managed(self) -> Iterator[pb.Workspace]:
        return (self.get(record.parent.name).record for record in self._folder.glob(f"{MANAGED_PREFIX}*/{RECORD}"))

    @asynccontextmanager
    async def changing(self, workspace_id: str, fencing_token: int) -> AsyncIterator[Workspace]:
        async with self._locks[workspace_id]:
            workspace = self.get(workspace_id)
            if fencing_token < workspace.record.fencing_token:
                raise fenced()
            with reporting_a_full_disk(self._folder):
                yield workspace

    @asynccontextmanager
    async def opening(self, request: pb.OpenWorkspaceRequest) -> AsyncIterator[Workspace]:
        record = self._record_for(request)
        # Owners of one name take turns, or two of them could choose the same branch.
        async with self._locks[record.id], self._locks[f"opening {record.managed.name or record.id}"]:
            workspace = Workspace(record, self._folder / record.id)
            if earlier := self.find(record.id):
                if request.fencing_token < earlier.record.fencing_token:
                    raise fenced()
                if earlier.record.managed != record.managed and earlier.is_checked_out:
                    message = f"The workspace {record.managed.name} is a copy of {earlier.record.managed.source}."
                    raise MeshError(Reason.BAD_REQUEST, message, "Choose another name, or call DeleteWorkspace.")
            with reporting_a_full_disk(self._folder):
                if earlier != workspace:
                    workspace.state.mkdir(exist_ok=True)
                    if record.HasField("empty"):
                        workspace.root.mkdir(exist_ok=True)
                    save_atomically(workspace.state / RECORD, record.SerializeToString())
                yield workspace

    def _record_for(self, request: pb.OpenWorkspaceRequest) -> pb.Workspace:
        require(request.WhichOneof("kind"), "The kind of workspace is missing.", "Set `managed` or `in_place`.")
        record = pb.Workspace(policy=request.policy, fencing_token=request.fencing_token)
        for field in ("deny_write", "protect"):
            patterns = getattr(request.policy, field)
            needs_git = patterns and request.HasField("in_place")
            require(not needs_git, f"`{field}` needs a rollback.", "Open a `managed` workspace.")
            try:
                GitIgnoreSpec.from_lines(patterns)
            except ValueError as error:
                raise MeshError(Reason.BAD_REQUEST, f"`{field}`: {error}.", "Use .gitignore's syntax.") from None
        if request.HasField("managed"):
            record.managed.CopyFrom(self._checked(request.managed))
            scope = f"@{opaque(request.managed.owner)[:16]}" if request.managed.owner else ""
            record.id = MANAGED_PREFIX + request.managed.name + scope
        elif request.HasField("empty"):
            record = pb.Workspace(id="empty", empty=request.empty)
        else:
            record.in_place.path = str(self._in_place_folder(request.in_place.path))
            record.in_place.writable = request.in_place.writable
            record.id = opaque(record.in_place.path, str(request.in_place.writable), str(request.policy.network))
        return record

    def _checked(self, managed: pb.ManagedWorkspace) -> pb.ManagedWorkspace:
        name = managed.name
        require(re.fullmatch(RUN_NAME, name), f"{name!r} cannot name a branch.", "Use letters, digits, - and _.")
        require(len(managed.owner) <= MAX_NAME_CHARACTERS, "`owner` is too long.", "Give a user's name.")
        source = unquote(urlsplit(managed.source).path) if managed.source.startswith("file://") else managed.source
        if not is_git_url(source):
            source = str(self._allowed_folder(source))
        return pb.ManagedWorkspace(name=name, source=source, owner=managed.owner)

    def _in_place_folder(self, path: str) -> Path:
        folder = self._allowed_folder(path)
        if self._home.is_relative_to(folder):
            message = f"{folder} holds the mesh's own state and token, in {self._home}."
            raise MeshError(Reason.PATH_OUTSIDE, message, "Choose a folder inside it, or move NIGHTMESH_HOME.")
        return folder

    def _allowed_folder(self, path: str) -> Path:
        well_formed = path.startswith("/") and "\0" not in path and len(path) < 4096
        require(well_formed, f"{path!r} is not an absolute path.", "Give the whole path.")
        try:
            folder = Path(path).resolve()
            exists = folder.is_dir()
        except (OSError, RuntimeError) as error:
            raise MeshError(Reason.FILE_UNUSABLE, f"{path}: {error}.", "Check the path.") from None
        if folder.is_relative_to(self._home) or not any(folder.is_relative_to(root) for root in self._roots):
            roots = ", ".join(map(str, self._roots))
            hint = "Add it to NIGHTMESH_WORKSPACE_ROOTS, then run `nightmesh down` and `nightmesh up`."
            raise MeshError(Reason.PATH_OUTSIDE, f"{folder} is not among the workspace roots ({roots}).", hint)
        if not exists:
            raise MeshError(Reason.FILE_NOT_FOUND, f"There is no folder {folder}.", "Check the path.")
        return folder
