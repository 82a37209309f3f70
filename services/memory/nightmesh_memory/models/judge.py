"""The judge: one tuned reranker that reads a statement, or weighs two texts against each other."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from nightmesh_memory.models.batching import Batcher
from nightmesh_memory.models.chances import Chances, sigmoid
from nightmesh_memory.models.labels import PREFIXES, Part, Relation
from nightmesh_memory.models.runtime import Network, Text

WEIGHTS = Path(__file__).parent / "weights/judge.safetensors"
CALIBRATION = WEIGHTS.with_name("calibration.json")

# What the index knows of a pair: the encoder's cosine, and the share of the first text's words in the second.
Likeness = tuple[float, float]


@dataclass(frozen=True)
class Span:
    part: Part
    start: int
    end: int
    chance: float


@dataclass(frozen=True)
class Reading:
    intents: Chances  # by Intent
    spans: list[Span]
    cuts: list[tuple[int, int, float]]  # each token's start and end, and the chance that another fact starts there


@dataclass(frozen=True)
class Output:
    """The network's logits for one text or pair, and where its tokens are."""

    offsets: list[tuple[int, int]]
    relations: Chances
    intents: Chances
    parts: Chances


class Judge:
    def __init__(self, model: str, threads: int = 0, *, calibrated: bool = True) -> None:
        self._network = Network(model, "judge", WEIGHTS, threads)
        self._batcher = Batcher(self._run)
        self.uses = Counter[str]()
        fitted = json.loads(CALIBRATION.read_text(encoding="utf-8")) if calibrated else {}
        self._scales = np.array([fitted.get(relation.name, (1, 0, 0, 0)) for relation in Relation]).T
        self.read(["Warming up."])

    def read(self, texts: Sequence[str]) -> list[Reading]:
        return [_reading(output) for output in self._batcher.results(texts)]

    def weigh(self, relation: Relation, pairs: Sequence[tuple[str, str]], likeness: Sequence[Likeness]) -> Chances:
        """For each pair, the chance of every relation that is worded as this one is."""
        outputs = self._batcher.results([(PREFIXES[relation] + first, second) for first, second in pairs])
        logits = np.array([output.relations for output in outputs]).reshape(-1, len(Relation))
        scaled = logits * self._scales[0] + np.reshape(likeness, (-1, 2)) @ self._scales[1:3] + self._scales[3]
        return sigmoid(scaled)

    def _run(self, texts: Sequence[Text]) -> list[Output]:
        return [Output(encoding.offsets, *rows) for encoding, rows in self._network.run(texts)]


def _reading(output: Output) -> Reading:
    offsets = output.offsets
    tokens = [place for place, (start, end) in enumerate(offsets) if end > start]
    parts = _softmax(output.parts[:, :-1])
    spans = []
    for part, group in groupby(tokens, lambda place: Part(int(parts[place].argmax()))):
        if part is not Part.OTHER:
            places = list(group)
            spans.append(Span(part, offsets[places[0]][0], offsets[places[-1]][1], float(parts[places, part].min())))
    cut_chances = sigmoid(output.parts[:, -1]).tolist()
    cuts = [(*offsets[place], cut_chances[place]) for place in tokens]
    return Reading(_softmax(output.intents), spans, cuts)


def _softmax(logits: Chances) -> Chances:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    chances: Chances = powers / powers.sum(-1, keepdims=True)
    return chances
