"""What a running command's processes use, all together."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass
class Footprint:
    processes: int = 0
    memory_bytes: int = 0
    written_bytes: int = 0  # to any file or pipe, by its ended processes too


def footprint_of(pid: int) -> Footprint:
    """Of the processes that descend from `pid`."""
    footprint = Footprint()
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            footprint.processes += 1
            with suppress(psutil.Error):
                footprint.memory_bytes += child.memory_info().rss
                if hasattr(child, "io_counters"):  # macOS has none
                    footprint.written_bytes += child.io_counters().write_chars
    return footprint


class DiskWatch:
    """A command may take half of the space that was free, so it cannot fill a disk that others need."""

    def __init__(self, *folders: Path) -> None:
        self._free_at_start = {folder: shutil.disk_usage(folder).free for folder in folders}

    def is_overdrawn(self, written_bytes: int) -> bool:
        """Space that other programs took is not held against it."""
        for folder, free_at_start in self._free_at_start.items():
            with suppress(OSError):  # the command may have removed it
                taken = min(free_at_start - shutil.disk_usage(folder).free, written_bytes)
                if taken > free_at_start / 2:
                    return True
        return False
