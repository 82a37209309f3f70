"""Making the service's copy of a repository, and fetching into it."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.names import is_git_url
from nightmesh_tools.git.git import Git

OBJECT_FORMATS = {40: "sha1", 64: "sha256"}
# A filter is a program, such as git-lfs. Its files are checked out as they are stored.
ATTRIBUTES = "* -filter\n"
# Many people ignore these in their own settings, which the service does not read.
EXCLUDED = b"__pycache__/\n.DS_Store\n"
# A partial clone can serve only the objects that it has, and asks its own remote for others that are needed.
PARTIAL_UPLOAD_PACK = (
    "GIT_NO_LAZY_FETCH=0 git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack"
)
FETCH = ("fetch", "--quiet", "--prune", "--no-tags", "--update-shallow", "--no-recurse-submodules")
TAGS = "+refs/tags/*:refs/tags/*"


class Source:
    def __init__(self, location: str, copy: Git) -> None:
        self.location = location
        self._copy = copy

    @property
    def is_local(self) -> bool:
        return not is_git_url(self.location)

    @property
    def is_partial(self) -> bool:
        return bool(self._filter)

    def set_branch(self, ref: str, commit: str, *, expected: str | None) -> None:
        """Point a local source's branch at a commit that it has, with the care that a push would take."""
        if self._ask("for-each-ref", "--format=%(worktreepath)", ref):
            raise MeshError(Reason.GIT_FAILED, f"{ref} is checked out.", "")
        self._ask("update-ref", ref, commit, expected or "")

    def refs(self, *patterns: str) -> dict[str, str]:
        listed = self._copy("ls-remote", "--", self.location, *patterns, remote=True)
        return {name: object_id for object_id, name in (line.split("\t") for line in listed.splitlines())}

    def prepare_copy(self, object_id: str) -> None:
        """Create or update the copy's git directory. `object_id` is any of the source's, and shows its hash."""
        copy = self._copy
        copy.initialise(OBJECT_FORMATS[len(object_id)], ATTRIBUTES)
        (copy.directory / "info/exclude").write_bytes(EXCLUDED + self._excluded())
        # Commits are normalised as the user's are, but the sandbox is Linux, so files are not checked out with CRLF.
        normalises = self._settings.get("core.autocrlf", "false").lower() not in ("false", "no", "off", "0")
        copy("config", "core.autocrlf", "input" if normalises else "false")
        if self._filter:
            copy("config", "remote.source.url", self.location)
            copy("config", "remote.source.uploadpack", PARTIAL_UPLOAD_PACK)

    def fetch(self, *refspecs: str) -> None:
        """Tags come too, for `git describe` and for versions that are derived from it."""
        remote = [f"--filter={self._filter}", "--", "source"] if self._filter else ["--", self.location]
        self._copy(*FETCH, "--no-write-fetch-head", *remote, *refspecs, TAGS, remote=True)

    def fetch_files(self, commit: str) -> None:
        """Make sure that the copy of a partial clone has every file of a commit."""
        if self._filter:
            nothing = self._copy("hash-object", "-t", "tree", "--stdin")
            self._copy("diff", "--shortstat", "--no-ext-diff", "--no-textconv", nothing, commit, "--", remote=True)

    @cached_property
    def _settings(self) -> dict[str, str]:
        if not self.is_local:
            return {}
        entries = self._ask("config", "--list", "-z").split("\0")
        return {name: value for name, _, value in (entry.partition("\n") for entry in entries)}

    @cached_property
    def _filter(self) -> str:
        """What to leave out of a fetch, if the source is a partial clone."""
        names = self._settings.keys()
        if not any(name.endswith(".promisor") or name == "extensions.partialclone" for name in names):
            return ""
        filters = [self._settings[name] for name in names if name.endswith(".partialclonefilter")]
        return "tree:0" if any("tree" in spec for spec in filters) else "blob:none"

    def _excluded(self) -> bytes:
        with suppress(OSError):
            if self.is_local:
                return Path(self.location, self._ask("rev-parse", "--git-path", "info/exclude")).read_bytes()
        return b""

    def _ask(self, *arguments: str) -> str:
        return Git.in_checkout(Path(self.location), *arguments)
