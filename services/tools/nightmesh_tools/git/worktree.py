"""A managed workspace's files: what would be committed, what set-up made, and nothing else."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from pydantic import BaseModel

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.core.files import save_atomically
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.excerpt import printable
from nightmesh_tools.git.branch import OBJECT_ID
from nightmesh_tools.git.git import Change, Git
from nightmesh_tools.workspaces.protection import is_test_path
from nightmesh_tools.workspaces.removal import sweep
from nightmesh_tools.workspaces.workspace import Workspace

SHOWN_REFUSALS = 100
SHOWN_CHANGES = 1000
LINK_MODE = "120000"


class SetUp(BaseModel):
    command: str = ""
    tree: str = ""  # its files, kept in git so that any change to them can be undone
    paths: frozenset[str] = frozenset()  # its files and folders


class Worktree:
    def __init__(self, workspace: Workspace) -> None:
        require(workspace.managed, "This call needs git.", "Open a `managed` workspace.")
        self._workspace, self._root = workspace, workspace.root
        git = Git(workspace.git_dir, workspace.root)
        # The index in the git directory is left to the model's `git status`.
        self._git = git.with_index(workspace.state / "index")
        self._set_up_git = git.with_index(workspace.state / "set-up-index")
        self._set_up_file = workspace.state / "set-up.json"

    def read_set_up(self) -> SetUp:
        return SetUp.model_validate_json(self._set_up_file.read_bytes()) if self._set_up_file.exists() else SetUp()

    def forget_set_up(self) -> None:
        self._set_up_file.unlink(missing_ok=True)
        self.restore()

    def record_set_up(self, command: str) -> None:
        tracked = _with_folders(self._git.paths("ls-files"))
        made = frozenset(path for path in self._sweep_repositories() - tracked if path == printable(path))
        files = [path for path in made if (self._root / path).is_symlink() or (self._root / path).is_file()]
        self._set_up_git("read-tree", "--empty")
        self._set_up_git.stage(files)
        set_up = SetUp(command=command, tree=self._set_up_git("write-tree"), paths=made)
        save_atomically(self._set_up_file, set_up.model_dump_json().encode())
        self.restore()

    def snapshot(self) -> pb.SnapshotResponse:
        made = self.read_set_up().paths
        self._sweep_repositories()
        self._git("read-tree", "--reset", "HEAD")
        self._git("add", "--update")
        self._git.stage(
            path for path in self._git.paths("ls-files", "--others", "--exclude-standard") if path not in made
        )
        changes = self._git.changes("--cached", "HEAD")
        if refused := self._forbidden(changes):
            self._git("reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", given="\0".join(refused))
            changes = self._git.changes("--cached", "HEAD")
        snapshot = self._git("write-tree")
        diff = self._git.excerpt("diff", "--no-ext-diff", "--no-textconv", "--no-color", "HEAD", snapshot, "--")
        added = [change.path for change in changes if change.status == "A"]
        return pb.SnapshotResponse(
            snapshot=snapshot,
            diff=diff,
            refused_paths=[printable(path) for path in refused[:SHOWN_REFUSALS]],
            changed_paths=[printable(change.path) for change in changes[:SHOWN_CHANGES]],
            added_tests=[printable(path) for path in added if is_test_path(path)],
        )

    def part_of(self, snapshot: str, *, only: Collection[str], omit: Collection[str]) -> str:
        """A tree with `only` these changes of the snapshot, if any are named, and without the files in `omit`."""
        git = self._git.with_index(self._workspace.state / "part-index")
        git("read-tree", "HEAD" if only else snapshot)
        if only:
            taken = [change for change in git.changes("HEAD", snapshot) if printable(change.path) in only]
            entries = "".join(f"{change.mode} {change.new_id}\t{change.path}\0" for change in taken)
            git("update-index", "-z", "--index-info", given=entries)
        if omit:
            omitted = "".join(f"{path}\0" for path in git.paths("ls-files") if printable(path) in omit)
            git("update-index", "--force-remove", "-z", "--stdin", given=omitted)
        return git("write-tree")

    def check_snapshot(self, snapshot: str) -> None:
        known = OBJECT_ID.fullmatch(snapshot) and self._git.resolve(f"{snapshot}^{{tree}}") == snapshot
        require(known, f"There is no snapshot {snapshot!r}.", "Call Snapshot.")
        if denied := self._forbidden(self._git.changes("HEAD", snapshot)):
            raise MeshError(Reason.WRITE_DENIED, printable(f"It changes {denied[0]}."), "Call Snapshot again.")

    def restore(self, snapshot: str = "HEAD") -> None:
        set_up = self.read_set_up()
        wanted = _with_folders(self._git.paths("ls-tree", "-r", "--name-only", snapshot)) | set_up.paths
        for _ in sweep(self._root, wanted.__contains__):
            pass
        if set_up.tree:
            self._set_up_git("read-tree", "--reset", "-u", set_up.tree)
        self._git("read-tree", "--reset", "-u", snapshot)
        for path in set_up.paths:  # git keeps no empty folder
            if not os.path.lexists(self._root / path):
                with suppress(OSError):
                    (self._root / path).mkdir(parents=True)
        self._link_git_dir()
        if snapshot == "HEAD":
            shutil.copy2(self._workspace.state / "index", self._workspace.git_dir / "index")

    def _forbidden(self, changes: list[Change]) -> list[str]:
        protection = self._workspace.protection()
        removed = {change.old_id for change in changes if change.status == "D" and protection.protects(change.path)}

        def is_forbidden(change: Change) -> bool:
            # A link can lead anywhere, and a protected file under a new name is not a new test.
            if protection.protects(change.path) and (change.mode == LINK_MODE or change.new_id in removed):
                return True
            return bool(protection.refusal(change.path, partial(self._git.blob, change.new_id)))

        return [change.path for change in changes if is_forbidden(change)]

    def _sweep_repositories(self) -> set[str]:
        """Every path, once nested repositories are gone: git would look inside one, and obey its settings."""
        paths = set(sweep(self._root, lambda path: not _is_git_name(path.rpartition("/")[2])))
        self._link_git_dir()
        return paths

    def _link_git_dir(self) -> None:
        """For the model's own `git log`. The service never reads this file."""
        (self._root / ".git").write_text(f"gitdir: {self._workspace.git_dir}\n")


def _with_folders(files: list[str]) -> set[str]:
    parents = {file.rpartition("/")[0] for file in files}
    return {*files, *parents, *(str(folder) for parent in parents for folder in PurePosixPath(parent).parents)}


def _is_git_name(name: str) -> bool:
    return name.lower().rstrip(". ") in (".git", "git~1")
