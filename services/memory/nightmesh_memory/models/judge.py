"""The judge: one tuned reranker that reads a statement, or weighs two texts against each other."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nightmesh_memory.models.labels import PREFIXES, Part, Relation
from nightmesh_memory.models.runtime import THREAD, Network

WEIGHTS = Path(__file__).parent / "weights/judge.safetensors"
CALIBRATION = WEIGHTS.with_name("calibration.json")
# A long import gives the thread up this often, so that a question overtakes it.
TEXTS_PER_TURN = 32

Chances = NDArray[np.float32]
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
    cuts: list[tuple[int, int]]  # the tokens at which another fact starts


class Judge:
    def __init__(self, model: str, *, calibrated: bool = True) -> None:
        self._network, self.uses = Network(model, WEIGHTS), Counter[str]()
        fitted = json.loads(CALIBRATION.read_text(encoding="utf-8")) if calibrated else {}
        self._scales = np.array([fitted.get(each.name, (1, 0, 0, 0)) for each in Relation]).T

    def read(self, texts: Sequence[str]) -> list[Reading]:
        return [_reading(encoding.offsets, intents, parts) for encoding, (_, intents, parts) in self._run(texts)]

    def weigh(self, relation: Relation, pairs: Sequence[tuple[str, str]], likeness: Sequence[Likeness]) -> Chances:
        """For each pair, the chance of every relation that is worded as this one is."""
        rows = self._run([(PREFIXES[relation] + first, second) for first, second in pairs])
        logits = np.array([outputs[0] for _, outputs in rows]).reshape(-1, len(Relation))
        scaled = logits * self._scales[0] + np.reshape(likeness, (-1, 2)) @ self._scales[1:3] + self._scales[3]
        chances: Chances = 1 / (1 + np.exp(-scaled))
        return chances

    def _run(self, texts: Sequence[Any]) -> list[tuple[Any, tuple[Any, ...]]]:
        distinct, rows = sorted(dict.fromkeys(texts), key=lambda text: len("".join(text))), dict[Any, Any]()
        for start in range(0, len(distinct), TEXTS_PER_TURN):
            turn = distinct[start : start + TEXTS_PER_TURN]
            rows.update(zip(turn, THREAD.submit(self._network.run, turn).result(), strict=True))
        return [rows[text] for text in texts]


def _reading(offsets: list[tuple[int, int]], intents: Chances, outputs: Chances) -> Reading:
    tokens = [place for place, (start, end) in enumerate(offsets) if end > start]
    parts, spans = _softmax(outputs[:, :-1]), []
    for part, group in groupby(tokens, lambda place: Part(int(parts[place].argmax()))):
        if (places := list(group)) and part is not Part.OTHER:
            spans.append(Span(part, offsets[places[0]][0], offsets[places[-1]][1], float(parts[places, part].min())))
    return Reading(_softmax(intents), spans, [offsets[place] for place in tokens if outputs[place, -1] > 0])


def _softmax(logits: Chances) -> Chances:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    chances: Chances = powers / powers.sum(-1, keepdims=True)
    return chances
