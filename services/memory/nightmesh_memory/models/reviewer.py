"""The reviewer: a larger and slower network, which takes a second look at the few pairs that the judge is unsure of."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nightmesh_memory.models.batching import Batcher
from nightmesh_memory.models.chances import Chances, logit, sigmoid
from nightmesh_memory.models.labels import Relation, outdating_pair
from nightmesh_memory.models.runtime import Network, Text

WEIGHTS = Path(__file__).parent / "weights/reviewer.safetensors"
CALIBRATION = WEIGHTS.with_name("reviewer-calibration.json")
# Outside these chances the judge is so seldom wrong that a review is not worth its time.
LEAST_UNSURE = 0.01
MOST_UNSURE = 0.9


def is_unsure(chance: float) -> bool:
    return LEAST_UNSURE <= chance < MOST_UNSURE


class Reviewer:
    def __init__(self, model: str, threads: int = 0, *, calibrated: bool = True) -> None:
        self._network = Network(model, "reviewer", WEIGHTS, threads)
        self._batcher = Batcher(self._run)
        fitted = json.loads(CALIBRATION.read_text(encoding="utf-8")) if calibrated else {}
        self._scales = np.array([fitted.get(relation.name, (1, 0, 0)) for relation in Relation]).T

    def review(self, pairs: Sequence[tuple[str, str]], judged: Chances) -> Chances:
        """For each question and text, the chances that it answers and leads on, from both networks' opinions."""
        logits = self._logits(pairs)
        own_weight, judge_weight, constant = self._scales
        return sigmoid(own_weight * logits + judge_weight * logit(judged) + constant)

    def outdates(self, question: str, pairs: Sequence[tuple[str, str]]) -> Chances:
        """For each earlier and later statement, the chance that the later takes the earlier's place as the answer."""
        logits = self._logits([outdating_pair(question, earlier, later) for earlier, later in pairs])
        return sigmoid(logits[:, Relation.REPLACES])

    def _logits(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        # Its base model was trained with the evidence first.
        rows = self._batcher.results([(second, first) for first, second in pairs])
        return np.array(rows, np.float32).reshape(-1, len(Relation))

    def _run(self, texts: Sequence[Text]) -> list[NDArray[np.float32]]:
        return [row for _, (row,) in self._network.run(texts)]
