"""A task's items: what each is known by, and which check judges it."""

import hashlib
import json
from collections import Counter

from nightmesh.v1 import harness_pb2 as pb


class Checklist:
    def __init__(self, task: pb.Task) -> None:
        self._default_check = task.default_check
        self._uses = Counter([task.check.strip(), *(self.check_of(item).strip() for item in task.items)])
        if len(task.items) == 1:
            self._uses.clear()
        # An item is known by what it says, since the next list gives its id to another.
        self.digests: dict[str, str] = {}
        repeats = Counter[tuple[str, str]]()
        for item in task.items:
            content = (item.description.strip(), item.check.strip())
            repeats[content] += 1
            self.digests[item.id] = hashlib.sha256(json.dumps([*content, repeats[content]]).encode()).hexdigest()[:16]
        self.entries = frozenset((self.digests[item.id], item.ticked) for item in task.items)

    def check_of(self, item: pb.Item) -> str:
        return item.check or self._default_check

    def has_own_check(self, item: pb.Item) -> bool:
        return self._uses[self.check_of(item).strip()] <= 1
