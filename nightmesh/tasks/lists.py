"""Lists of paths and names as people type them. A slip here is silent: a wrong pattern matches nothing."""

import re
from pathlib import Path

# A comma inside [] or {} belongs to the pattern, and so does one after a backslash.
SEPARATOR = re.compile(r"(?<!\\)[,;，；、\n](?![^\[{]*[\]}])")


def split_names(entry: str) -> list[str]:
    return re.findall(r"[^\s,;，；、]+", entry)


def split_paths(entry: str, repository: Path | None) -> list[str]:
    """`a, b` is two paths, unless the repository has a file of that very name. Raises ValueError if it is unclear."""
    if _matches_a_file(entry, repository):
        return [entry]
    paths = [path for part in SEPARATOR.split(entry) if (path := part.strip().removeprefix("- ").strip(" `\"'“”‘’"))]
    for path in paths:
        words = re.split(r"(?<!\\)\s+", path)
        like_paths = [word for word in words if re.search(r"[./*]", word) or _matches_a_file(word, repository)]
        if len(like_paths) > 1 and not _matches_a_file(path, repository):
            raise ValueError(f"may be one path or several: {path}")
    return paths


def from_the_top(path: str, repository: Path | None) -> str:
    """`./a` and a whole path into the repository become `/a`, which is how .gitignore's syntax says it."""
    if repository and path.startswith(f"{repository}/"):
        return path.removeprefix(str(repository))
    return re.sub(r"^(!?)\./", r"\1/", path)


def _matches_a_file(pattern: str, repository: Path | None) -> bool:
    try:
        return repository is not None and any(repository.glob(pattern.strip("/")))
    except (ValueError, OSError, IndexError):
        return False
