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
from nightmesh_tools.git.git import LINK_MODE, OBJECT_ID, SUBMODULE_MODE, Change, Git
from nightmesh_tools.git.submodules import Submodules
from nightmesh_tools.workspaces.protection import is_test_path
from nightmesh_tools.workspaces.removal import sweep
from nightmesh_tools.workspaces.workspace import Workspace

SHOWN_REFUSALS = 100
SHOWN_CHANGES = 1000
# What set-up made is kept byte for byte, whatever a .gitattributes asks for.
NO_CONVERSION = "* -text -filter -ident -working-tree-encoding\n"


class SetUp(BaseModel):
    command: str = ""
    tree: str = ""  # its files, kept in git so that any change to them can be undone
    paths: frozenset[str] = frozenset()  # its files and folders


class Worktree:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._submodules = Submodules(workspace.git)
        # The index in the git directory is left to the model's `git status`.
        self._git = workspace.git.with_index(workspace.state / "index")
        self._set_up_file = workspace.state / "set-up.json"

    def discard(self) -> None:
        """Forget the files and what set-up made, so that both are made afresh."""
        for path in (self._set_up_file, self._workspace.git_dir / "index", self._workspace.state / "index"):
            path.unlink(missing_ok=True)

    def read_set_up(self) -> SetUp:
        return SetUp.model_validate_json(self._set_up_file.read_bytes()) if self._set_up_file.exists() else SetUp()

    def forget_set_up(self) -> None:
        self._set_up_file.unlink(missing_ok=True)
        self.restore()

    def record_set_up(self, command: str) -> None:
        tracked = _with_folders(self._git.paths("ls-files") + self._submodules.files())
        made = frozenset(path for path in self._sweep_repositories() - tracked if path == printable(path))
        files = [path for path in made if (self._root / path).is_symlink() or (self._root / path).is_file()]
        git = self._set_up_git()
        git("read-tree", "--empty")
        git.stage(files)
        set_up = SetUp(command=command, tree=git("write-tree"), paths=made)
        save_atomically(self._set_up_file, set_up.model_dump_json().encode())
        self.restore()

    def snapshot(self) -> pb.SnapshotResponse:
        made = self.read_set_up().paths
        changes = self._stage(made)
        if refused := self._forbidden(changes):
            self._git("reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", stdin="\0".join(refused))
            changes = self._git.changes("--cached", "HEAD")
        refused += [path for path in self._submodules.changed_files() if path not in made]
        self._link_git_directories()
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
            git.set_entries((change.new_mode, change.new_id, change.path) for change in taken)
        if omit:
            omitted = "".join(f"{path}\0" for path in git.paths("ls-files") if printable(path) in omit)
            git("update-index", "--force-remove", "-z", "--stdin", stdin=omitted)
        return git("write-tree")

    def check_snapshot(self, snapshot: str) -> None:
        known = OBJECT_ID.fullmatch(snapshot) and self._git.resolve(f"{snapshot}^{{tree}}") == snapshot
        require(known, f"There is no snapshot {snapshot!r}.", "Call Snapshot.")
        if denied := self._forbidden(self._git.changes("HEAD", snapshot)):
            raise MeshError(Reason.WRITE_DENIED, printable(f"It changes {denied[0]}."), "Call Snapshot again.")

    def restore(self, snapshot: str = "HEAD") -> None:
        set_up = self.read_set_up()
        files = self._git.paths("ls-tree", "-r", "--name-only", snapshot) + self._submodules.files()
        wanted = _with_folders(files) | set_up.paths
        kept = set(sweep(self._root, wanted.__contains__))
        if set_up.tree:
            self._set_up_git()("read-tree", "--reset", "-u", set_up.tree)
        self._git("read-tree", "--reset", "-u", snapshot)
        self._submodules.check_out()
        for path in set_up.paths - kept:  # git keeps no empty folder
            if not os.path.lexists(self._root / path):
                with suppress(OSError):
                    (self._root / path).mkdir(parents=True)
        self._link_git_directories()
        if snapshot == "HEAD":
            shutil.copy2(self._workspace.state / "index", self._workspace.git_dir / "index")

    def _stage(self, made_by_set_up: Collection[str]) -> list[Change]:
        present = self._sweep_repositories()
        self._git("read-tree", "--reset", "HEAD")
        self._git("add", "--update")
        untracked = self._git.paths("ls-files", "--others", "--exclude-standard")
        self._git.stage(path for path in untracked if path not in made_by_set_up)
        changes = self._git.changes("--cached", "HEAD")
        if not any(path.rpartition("/")[2] == ".gitattributes" for path in present):
            return changes
        # Git would normalise a file that was committed before its attributes were, though nobody has touched it.
        untouched = {change for change in changes if self._is_as_checked_out(change)}
        self._git.set_entries((change.old_mode, change.old_id, change.path) for change in untouched)
        # An entry that is set anew is checked out anew, so a check sees the line endings that the user would.
        changes = [change for change in changes if change not in untouched]
        self._git.set_entries((change.new_mode, change.new_id, change.path) for change in changes)
        return changes

    def _is_as_checked_out(self, change: Change) -> bool:
        if change.old_mode != change.new_mode or change.new_mode in (LINK_MODE, SUBMODULE_MODE):
            return False
        checked_out = self._git.output("cat-file", "--filters", f"--path={change.path}", change.old_id)
        file = self._root / change.path
        return file.stat().st_size == len(checked_out) and file.read_bytes() == checked_out

    def _forbidden(self, changes: list[Change]) -> list[str]:
        protection = self._workspace.protection()
        removed = {change.old_id for change in changes if change.status == "D" and protection.protects(change.path)}

        def is_forbidden(change: Change) -> bool:
            if SUBMODULE_MODE in (change.old_mode, change.new_mode):
                return True
            # A link can lead anywhere, and a protected file under a new name is not a new test.
            if protection.protects(change.path) and (change.new_mode == LINK_MODE or change.new_id in removed):
                return True
            return bool(protection.refusal(change.path, partial(self._git.output, "cat-file", "blob", change.new_id)))

        return [change.path for change in changes if is_forbidden(change)]

    def _set_up_git(self) -> Git:
        """A git directory of its own, for attributes of its own, over the same objects."""
        state = self._workspace.state
        git = Git(state / "set-up-git", self._root, state / "set-up-index", self._workspace.git_dir / "objects")
        if not (git.directory / "info/attributes").exists():
            git.initialise(self._git("rev-parse", "--show-object-format"), NO_CONVERSION)
        return git

    def _sweep_repositories(self) -> set[str]:
        """Every path, once nested repositories are gone: git would look inside one, and obey its settings."""
        paths = set(sweep(self._root, lambda path: not _is_git_name(path.rpartition("/")[2])))
        self._git.link()
        return paths

    def _link_git_directories(self) -> None:
        self._git.link()
        self._submodules.link()


def _with_folders(files: list[str]) -> set[str]:
    parents = {file.rpartition("/")[0] for file in files}
    return {*files, *parents, *(str(folder) for parent in parents for folder in PurePosixPath(parent).parents)}


def _is_git_name(name: str) -> bool:
    return name.lower().rstrip(". ") in (".git", "git~1")
