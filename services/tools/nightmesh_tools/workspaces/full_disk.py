"""Telling a full disk from other failures. A run waits for space, and does not count it against an item."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nightmesh.core.errors import MeshError, Reason

LEAST_FREE_BYTES = 4 * 2**20


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < LEAST_FREE_BYTES


def full_disk(folder: Path) -> MeshError:
    return MeshError(Reason.UNAVAILABLE, f"The disk that holds {folder} is full.", "Free some space, then call again.")


@contextmanager
def reporting_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, MeshError) as error:
        if (isinstance(error, OSError) or error.reason is Reason.GIT_FAILED) and is_full(folder):
            raise full_disk(folder) from error
        raise
