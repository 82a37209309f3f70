"""Tasks on files whose answers are known, and a long session."""

import re
import shutil
import tempfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from nightmesh.diagnostics.evaluation.recall import ASKED, Progress, throwaway_user
from nightmesh.sdk.mesh import Mesh
from nightmesh.v1.harness_pb2 import TURN_STOP_ANSWERED, TURN_STOP_LENGTH

TREE = {
    "readme.txt": "Read me.\n",
    "logs/api.log": "heron started\nready\n",
    "logs/web.log": "plover started\n",
    **{f"src/{folder}/{name}.py": "pass\n" for folder in ("core", "util") for name in ("a", "b", "c", "d")},
}
SESSION_TURNS = 24


def tasks(mesh: Mesh, parent: Path | None, progress: Progress) -> dict[str, str]:
    """The folder is made here, so the tools service must be on this machine."""
    with tempfile.TemporaryDirectory(dir=parent) as folder, throwaway_user(mesh) as user:
        for name, content in TREE.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        free = shutil.disk_usage(folder).free / 2**30
        graders: dict[str, Callable[[str], bool]] = {
            "How much disk space is free?": lambda answer: any(abs(n - free) < free / 10 for n in _numbers(answer)),
            "How many files are in this folder, counting subfolders?": lambda answer: len(TREE) in _numbers(answer),
            "What is the first line of the first *.log file?": lambda answer: "heron started" in answer,
        }
        results = {}
        for question, is_right in graders.items():
            turn = mesh.harness.chat(user=user, text=question, workspace=folder, sampling=ASKED)
            if turn.stop not in (TURN_STOP_ANSWERED, TURN_STOP_LENGTH):
                results[question] = "stopped"
            elif is_right(turn.answer):
                results[question] = "right"
            else:
                results[question] = "flagged" if turn.unverified else "wrong"
            progress(f"{results[question]}: {question} {[use.call.name for use in turn.tool_uses]} {turn.answer!r}")
        return results


def long_session(mesh: Mesh, progress: Progress) -> dict[str, Any]:
    cases = yaml.safe_load(files(__package__).joinpath("cases.yaml").read_bytes())["en"]
    told = [*cases["recall"], *cases["update"], *cases["two hops"]]
    texts = [text for case in told for text in (*case["tell"], case["ask"])][:SESSION_TURNS]
    turns = []
    with throwaway_user(mesh) as user:
        for text in texts:
            turn = mesh.harness.chat(user=user, text=text, session="long", sampling=ASKED)
            turns.append(turn)
            progress(f"{turn.elapsed.ToMilliseconds()} ms, {turn.usage.prompt_tokens} tokens: {text} {turn.answer!r}")
    return {
        "milliseconds": " ".join(str(turn.elapsed.ToMilliseconds()) for turn in turns),
        "prompt_tokens": " ".join(str(turn.usage.prompt_tokens) for turn in turns),
        "cached_tokens": " ".join(str(turn.usage.cached_tokens) for turn in turns),
        "compactions": sum(turn.HasField("compaction") for turn in turns),
    }


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", text)]
