"""A real night: HumanEval 20-43 as a checklist on the default model, against plain tries of the same model."""

import gzip
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from nightmesh.core.fences import fenced
from nightmesh.reports import render
from nightmesh.testing.git import make_repository
from nightmesh.testing.local_mesh import LocalMesh, local_mesh
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import inference_pb2, tools_pb2

FIRST = 20
LAST = 43
REPLY_TOKENS = 400
KILL_AFTER_STEPS = (6, 15)
Problem = dict[str, Any]


def load(path: Path) -> list[Problem]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines][FIRST : LAST + 1]


def test_source(problem: Problem) -> str:
    name = problem["entry_point"]
    return f"from {name} import *\n{problem['test']}\ncheck({name})\n"


def check_command(problem: Problem) -> str:
    return f"python3 -m tests.test_{problem['entry_point']}"


def request_text(problem: Problem) -> str:
    return f"Complete this Python function.\n{fenced(problem['prompt'].strip())}"


def night(problems: list[Problem]) -> None:
    """Each problem's prompt is a file of the repository, and each item only names its function."""
    with local_mesh() as mesh:
        files = {}
        task = pb.Task(name="humaneval", protect=["tests/"], check_timeout={"seconds": 10})
        for problem in problems:
            name = problem["entry_point"]
            files[f"{name}.py"] = problem["prompt"].lstrip()
            files[f"tests/test_{name}.py"] = test_source(problem)
            item_id = problem["task_id"].replace("HumanEval/", "H")
            task.items.add(id=item_id, description=f"Implement {name} in {name}.py", check=check_command(problem))
        task.workspace = str(make_repository(mesh.folder / "repo", files))
        mesh.client.harness.start_run(task)
        for steps in KILL_AFTER_STEPS:
            while mesh.client.harness.report(task.name).steps < steps:
                time.sleep(1)
            mesh.kill()
            mesh.up()
        report = mesh.client.harness.run(task)
        print(render.text(report))
        Path("humaneval-night.html").write_text(render.html(report, mesh.client.harness.watch_run(task.name)))


def plain_tries(mesh: LocalMesh, problems: list[Problem]) -> None:
    """The first try is greedy and the others are sampled, as in a run. None sees a check or another try."""
    unsolved = problems
    for attempt in range(3):
        sampling = {"temperature": 0.7, "top_p": 0.95, "seed": attempt} if attempt else {}
        with ThreadPoolExecutor(len(problems)) as pool:
            solved = list(pool.map(partial(_solves, mesh, sampling), unsolved))
        unsolved = [problem for problem, passed in zip(unsolved, solved, strict=True) if not passed]
        print(f"Solved by plain try {attempt + 1} or before: {len(problems) - len(unsolved)}", flush=True)


def _solves(mesh: LocalMesh, sampling: dict[str, Any], problem: Problem) -> bool:
    message = inference_pb2.Message(role=inference_pb2.ROLE_USER, content=request_text(problem))
    # It stops at the end of the code, since an explanation would only cost time.
    options = inference_pb2.Sampling(max_tokens=REPLY_TOKENS, stop=["\n```\n\n"], **sampling)
    reply = mesh.client.inference.generate(inference_pb2.GenerateRequest(messages=[message], sampling=options))
    code = re.split(r"^```.*\n?", reply.message.content, flags=re.MULTILINE)[:2][-1]
    folder = mesh.folder / "plain" / "tests"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"test_{problem['entry_point']}.py").write_text(test_source(problem))
    # The prompt goes first, so that a try is not failed for leaving out its imports and helpers.
    (folder.parent / f"{problem['entry_point']}.py").write_text(f"{problem['prompt']}\n{code}")
    workspace = mesh.client.tools.open(folder.parent)
    request = tools_pb2.RunShellRequest(workspace=workspace, command=check_command(problem), timeout_seconds=10)
    return bool(mesh.client.tools.send(request).result.exit_code == 0)
