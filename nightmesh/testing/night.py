"""A small repository and checklist that a scripted model can finish: each item appends one line to a file."""

import uuid
from pathlib import Path
from typing import Any

from nightmesh.testing.git import git, make_repository
from nightmesh.testing.hosted import Hosted
from nightmesh.v1 import harness_pb2 as pb

APPEND = 'echo "line-$(($(wc -l < lines.txt) + 1))" >> lines.txt'


class Night:
    def __init__(self, mesh: Hosted, folder: Path) -> None:
        self.harness = mesh.client.harness
        self.name = uuid.uuid4().hex[:8]
        self.branch = f"nightmesh/{self.name}"
        files = {"lines.txt": "", "prices.csv": "tea,3\n", "tests/expected": "1\n"}
        self.repository = make_repository(folder / "repo", files)

    def task(self, count: int = 3, **fields: Any) -> pb.Task:
        items = [
            {"id": f"F{n}", "description": f"Append line-{n}.", "check": f"grep -qx line-{n} lines.txt"}
            for n in range(1, count + 1)
        ]
        usual: dict[str, Any] = {"name": self.name, "workspace": str(self.repository), "items": items}
        return pb.Task(**usual | fields)

    def run(self, count: int = 3, **fields: Any) -> pb.Report:
        return self.harness.run(self.task(count, **fields))

    def report(self) -> pb.Report:
        return self.harness.report(self.name)

    def lines(self) -> list[str]:
        return git(self.repository, "show", f"{self.branch}:lines.txt").split()
