"""The wrong way to keep rules: stated in a run's first window, and in no other."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from nightmesh.v1.harness_pb2 import Task
from nightmesh_harness.agent.rules import pinned
from nightmesh_harness.runs import briefing

DECAYED = "decayed"


@contextmanager
def decaying_rules() -> Iterator[None]:
    """For a run called `decayed`, on a harness in this process."""
    stated = set()

    def once(task: Task) -> str:
        is_first = task.name not in stated
        stated.add(task.name)
        return pinned(task) if is_first or task.name != DECAYED else ""

    with patch.object(briefing, "pinned", once):
        yield
