"""Removing what a command made, even where it took its own permissions away."""

import os
import stat
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

# With one more name added, a path is still one that the system takes.
MAX_PATH_BYTES = 4096 - 257


def remove_tree(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        path.rmdir()
    except OSError:
        # Unlike shutil, these go to any depth. Neither follows a link.
        if subprocess.run(["rm", "-rf", "--", path], stderr=subprocess.DEVNULL).returncode:
            subprocess.run(["chmod", "-R", "u+rwx", "--", path], check=True)
            subprocess.run(["rm", "-rf", "--", path], check=True)


def sweep(root: Path, keep: Callable[[str], bool]) -> Iterator[str]:
    """Remove each path under `root` that is not to be kept, and yield the rest. No command may be running."""
    folders = [""]
    _unlock(root, stat.S_IRWXU)
    while folders:
        prefix = folders.pop()
        for entry in list(os.scandir(root / prefix)):
            path = prefix + entry.name
            if len(os.fsencode(entry.path)) > MAX_PATH_BYTES or not keep(path):
                remove_tree(root / path)
                continue
            if entry.is_dir(follow_symlinks=False):
                _unlock(entry, stat.S_IRWXU)
                folders.append(path + "/")
            elif entry.is_file(follow_symlinks=False):
                _unlock(entry, stat.S_IRUSR | stat.S_IWUSR)
            yield path


def _unlock(entry: Path | os.DirEntry[str], rights: int) -> None:
    """Gives the owner these rights again. Git does not track them, so a checkout would not."""
    mode = entry.stat().st_mode
    if mode & rights != rights:
        Path(entry).chmod(mode | rights)
