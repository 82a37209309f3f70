"""Walking a folder as git sees it. Git itself is not run, since it would obey the folder's own config."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from nightmesh_tools.files.boundary import MAX_DEPTH, open_folder, open_in

MAX_IGNORE_FILE_BYTES = 2**18
# Nobody means these when they ask about their files, whether or not there is a .gitignore.
GENERATED_FOLDERS = {".git", "node_modules", "__pycache__", ".venv"}

# The patterns of one ignore file, with the absolute path of the folder that they start from.
Rules = tuple[str, GitIgnoreSpec]


def unignored_files(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Each regular file that git does not ignore, by its path from the root. Shallow ones come first."""
    pending = [(PurePosixPath(), _rules_from_outside(root))]
    for place, rules in pending:
        prefix = f"{place}/" if place.parts else ""
        with suppress(OSError), open_folder(root, place) as folder:
            rules = [*rules, *_rules_in(folder, root / place)]
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
            for entry in entries:
                path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    is_wanted = entry.name not in GENERATED_FOLDERS and len(place.parts) < MAX_DEPTH
                    if is_wanted and not _is_ignored(rules, f"{root}/{path}/"):
                        pending.append((place / entry.name, rules))
                elif entry.is_file(follow_symlinks=False) and not _is_ignored(rules, f"{root}/{path}"):
                    with suppress(FileNotFoundError):
                        yield path, entry.stat(follow_symlinks=False)


def _is_ignored(rules: list[Rules], path: str) -> bool:
    for base, patterns in reversed(rules):  # the nearest file decides
        verdict = patterns.check_file(path[len(base) :].lstrip("/")).include
        if verdict is not None:
            return verdict
    return False


def _rules_in(folder: int, path: Path) -> list[Rules]:
    try:
        with open_in(folder, ".gitignore") as file:
            return [(str(path), _patterns(file.read(MAX_IGNORE_FILE_BYTES)))]
    except OSError:
        return []


def _rules_from_outside(root: Path) -> list[Rules]:
    """The user's own ignore file, the repository's exclusions, and those of the folders between it and the root."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    files = [(top, config / "git/ignore"), (top, top / ".git/info/exclude")]
    files += [(folder, folder / ".gitignore") for folder in reversed(root.parents) if folder.is_relative_to(top)]
    rules = []
    for base, path in files:
        with suppress(OSError), open_folder(path.parent, PurePosixPath()) as folder, open_in(folder, path.name) as file:
            rules.append((str(base), _patterns(file.read(MAX_IGNORE_FILE_BYTES))))
    return rules


@lru_cache(maxsize=256)
def _patterns(content: bytes) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(filter(_is_pattern, content.decode("utf-8-sig", "replace").splitlines()))


def _is_pattern(line: str) -> bool:
    """Git passes over a line that it cannot read."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
