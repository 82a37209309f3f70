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
FETCH = ("fetch", "--quiet", "--prune", "--no-tags", "--update-shallow", "--no-recurse-submodules")
LIST_OBJECTS = ("rev-list", "--objects", "--no-object-names")
TAGS = "refs/tags/"


class Source:
    def __init__(self, location: str, copy: Git) -> None:
        self.location = location
        self._copy = copy

    @property
    def is_local(self) -> bool:
        return not is_git_url(self.location)

    @property
    def is_partial(self) -> bool:
        return any(name.endswith(".promisor") or name == "extensions.partialclone" for name in self._settings)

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
        (copy.directory / "info/exclude").write_bytes(EXCLUDED + self._read("info/exclude"))
        # Commits are normalised as the user's are, but the sandbox is Linux, so files are not checked out with CRLF.
        normalises = self._settings.get("core.autocrlf", "false").lower() not in ("false", "no", "off", "0")
        copy("config", "core.autocrlf", "input" if normalises else "false")

    def fetch(self, name: str, into: str) -> None:
        """Fetch a ref or commit. Tags come too, for `git describe` and for versions that are derived from it."""
        if self.is_partial:
            self._copy_what_is_there(name, into)
            return
        refspecs = (f"+{name}:{into}", f"+{TAGS}*:{TAGS}*")
        self._copy(*FETCH, "--no-write-fetch-head", "--", self.location, *refspecs, remote=True)

    def fetch_files(self, commit: str) -> None:
        """Make sure that the copy of a partial clone has every file of a commit."""
        if self.is_partial and self._copy.attempt("rev-list", "--objects", "--no-walk", "--quiet", commit) is None:
            # Reading the files makes a sparse checkout fetch the rest from its own remote, in one batch.
            nothing = self._copy("hash-object", "-t", "tree", "--stdin")
            self._ask("diff", "--shortstat", "--no-ext-diff", "--no-textconv", nothing, commit, "--")
            self._copy.take_objects(Path(self.location), self._ask(*LIST_OBJECTS, "--no-walk", commit))

    def _copy_what_is_there(self, name: str, into: str) -> None:
        """A plain fetch from a partial clone fails, and a filtered one can start more fetches without end."""
        copy = self._copy
        tags = {tag: object_id for tag, object_id in self.refs(f"{TAGS}*").items() if not tag.endswith("^{}")}
        wanted = tags | {into: self._ask("rev-parse", "--verify", f"{name}^{{commit}}")}
        held = dict(line.split(" ") for line in copy("for-each-ref", "--format=%(refname) %(objectname)").splitlines())
        span = [*wanted.values(), *(f"^{object_id}" for object_id in held.values())]
        options = ("--missing=allow-any", "--ignore-missing", "--stdin")
        copy.take_objects(Path(self.location), self._ask(*LIST_OBJECTS, *options, stdin="\n".join(span) + "\n"))
        if boundary := self._read("shallow"):
            (copy.directory / "shallow").write_bytes(boundary)
        stale = [ref for ref in held if ref.startswith(TAGS) and ref not in wanted]
        copy("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in stale))
        copy("update-ref", "--stdin", stdin="".join(f"update {ref} {new}\n" for ref, new in wanted.items()))

    @cached_property
    def _settings(self) -> dict[str, str]:
        if not self.is_local:
            return {}
        entries = self._ask("config", "--list", "-z").split("\0")
        return {name: value for name, _, value in (entry.partition("\n") for entry in entries)}

    def _read(self, name: str) -> bytes:
        """A file of a local source's git directory, or nothing."""
        with suppress(OSError):
            if self.is_local:
                return Path(self.location, self._ask("rev-parse", "--git-path", name)).read_bytes()
        return b""

    def _ask(self, *arguments: str, stdin: str = "") -> str:
        return Git.in_checkout(Path(self.location), *arguments, stdin=stdin)
