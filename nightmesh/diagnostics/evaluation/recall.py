"""The same cases with memory on and off. Each is told in one session and asked in a new one."""

import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import yaml

from nightmesh.sdk.harness import MemoryMode
from nightmesh.sdk.mesh import Mesh
from nightmesh.v1.inference_pb2 import Sampling

Progress = Callable[[str], None]
Case = dict[str, Any]

# The replies to what is told are never graded, and on a CPU they would be most of the time.
TOLD = Sampling(max_tokens=1)
ASKED = Sampling(max_tokens=64)
COLUMNS = ("on", "off", "evidence")
ADMITS_IGNORANCE = re.compile(
    r"(?:n't|n’t|not|no|never|cannot|unable)\b.{0,40}(?:know|have|told|tell|mention|information|record|sure|access|provide|said)"
    r"|不知道|不清楚|不记得|不了解|不确定|没有?(?:告诉|提|说|记录|相关|这|关于)|无法",
    re.IGNORECASE,
)


@contextmanager
def throwaway_user(mesh: Mesh) -> Iterator[str]:
    try:
        user = f"eval-{uuid.uuid4().hex}"
        yield user
    finally:
        mesh.memory.erase_user(user)


def compare(mesh: Mesh, language: str, progress: Progress) -> dict[str, Any]:
    kinds = yaml.safe_load(files(__package__).joinpath("cases.yaml").read_bytes())[language]
    passed = Counter[tuple[str, str]]()
    stored_while_off = 0
    all_cases = [(kind, case) for kind, cases in kinds.items() for case in cases]
    for kind, case in all_cases:
        for mode in ("on", "off"):
            answer, evidence, stored = _ask(mesh, case, mode)
            is_right = is_answered(case, answer)
            passed[kind, mode] += is_right
            if mode == "on":
                passed[kind, "evidence"] += is_evidence(case, evidence)
            else:
                stored_while_off += stored
            progress(f"{'right' if is_right else 'wrong'} {kind}, memory {mode}: {case['ask']} {answer!r}")

    def row(group: list[str]) -> dict[str, str]:
        total = sum(len(kinds[kind]) for kind in group)
        return {column: f"{sum(passed[kind, column] for kind in group)}/{total}" for column in COLUMNS}

    table = {kind: row([kind]) for kind in kinds}
    return {**table, "all": row(list(kinds)), "records_stored_while_off": stored_while_off}


def is_answered(case: Case, answer: str) -> bool:
    """With no value wanted, the answer must admit that it does not know."""
    is_given = _holds(answer, case["want"]) if "want" in case else ADMITS_IGNORANCE.search(answer)
    return bool(is_given) and not _holds(answer, case.get("never"))


def is_evidence(case: Case, evidence: str) -> bool:
    """With no value wanted, memory must give no evidence."""
    if "want" not in case:
        return not evidence
    return _holds(evidence, case["want"]) and not _holds(evidence, case.get("never"))


def _holds(text: str, value: object) -> bool:
    return value is not None and str(value).casefold() in text.casefold()


def _ask(mesh: Mesh, case: Case, mode: MemoryMode) -> tuple[str, str, int]:
    with throwaway_user(mesh) as user:
        for text in case["tell"]:
            mesh.harness.chat(user=user, text=text, session="told", memory=mode, sampling=TOLD)
        turn = mesh.harness.chat(user=user, text=case["ask"], memory=mode, sampling=ASKED)
        return turn.answer, " ".join(item.text for item in turn.probe.evidence), len(mesh.memory.export(user).records)
