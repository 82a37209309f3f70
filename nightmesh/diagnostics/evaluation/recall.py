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
ADMITS_IGNORANCE = re.compile(
    r"(?:n't|n’t|not|no|never|cannot|unable)\b.{0,40}(?:know|have|told|tell|mention|information|record|sure|access|provide|said)"
    r"|不知道|不清楚|不记得|不了解|不确定|没有?(?:告诉|提|说|记录|相关|这|关于)|无法",
    re.IGNORECASE,
)


@contextmanager
def throwaway_user(mesh: Mesh) -> Iterator[str]:
    try:
        yield (user := f"eval-{uuid.uuid4().hex}")
    finally:
        mesh.memory.erase_user(user)


def compare(mesh: Mesh, language: str, progress: Progress) -> dict[str, Any]:
    kinds = yaml.safe_load(files(__package__).joinpath("cases.yaml").read_bytes())[language]
    passed = Counter[tuple[str, str]]()
    stored_while_off = 0
    for kind, case in ((kind, case) for kind, cases in kinds.items() for case in cases):
        for mode in ("on", "off"):
            answer, evidence, stored = _ask(mesh, case, mode)
            is_right = is_answered(case, answer)
            passed[kind, mode] += is_right
            if mode == "on":
                passed[kind, "evidence"] += is_evidence(case, evidence)
            else:
                stored_while_off += stored
            progress(f"{'right' if is_right else 'wrong'} {kind}, memory {mode}: {case['ask']} {answer!r}")
    table = {
        name: {
            column: f"{sum(passed[kind, column] for kind in group)}/{sum(len(kinds[kind]) for kind in group)}"
            for column in ("on", "off", "evidence")
        }
        for name, group in ({kind: [kind] for kind in kinds} | {"all": list(kinds)}).items()
    }
    return {**table, "records_stored_while_off": stored_while_off}


def is_answered(case: Case, answer: str) -> bool:
    """With no value wanted, the answer must admit that it does not know."""
    is_given = _holds(answer, case["want"]) if "want" in case else ADMITS_IGNORANCE.search(answer)
    return bool(is_given) and not _holds(answer, case.get("never"))


def is_evidence(case: Case, evidence: str) -> bool:
    return (
        _holds(evidence, case["want"]) and not _holds(evidence, case.get("never")) if "want" in case else not evidence
    )


def _holds(text: str, value: object) -> bool:
    return value is not None and str(value).casefold() in text.casefold()


def _ask(mesh: Mesh, case: Case, mode: MemoryMode) -> tuple[str, str, int]:
    with throwaway_user(mesh) as user:
        for text in case["tell"]:
            mesh.harness.chat(user=user, text=text, session="told", memory=mode, sampling=TOLD)
        turn = mesh.harness.chat(user=user, text=case["ask"], memory=mode, sampling=ASKED)
        return turn.answer, " ".join(item.text for item in turn.probe.evidence), len(mesh.memory.export(user).records)
