"""Small linear heads. Those for a statement read the encoder's vector and the statement's own words."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from nightmesh_memory.models.chances import sigmoid
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.labels import Act

WEIGHTS = Path(__file__).parent / "weights/heads.safetensors"
# The heads were fitted to this encoder's vectors, whichever one the index uses.
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WORD_BUCKETS = 4096
TOKEN = re.compile(r"[a-z']+|\d+|[\u3400-\u9fff?？]")
# Showing a preference for nothing costs a few tokens, so that one asks for less.
THRESHOLDS = dict.fromkeys(Act, 0.5) | {Act.PREFERENCE: 0.4}

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Purpose:
    """What a statement is for, and what it is about."""

    acts: Floats  # by Act, each a chance of its own
    topics: Floats  # by Topic, summing to one

    def does(self, act: Act) -> bool:
        return bool(self.acts[act] >= THRESHOLDS[act])


class Heads:
    def __init__(self, encoder: Encoder, threads: int = 0) -> None:
        """`encoder` is the index's, which is shared if it is the right one."""
        self.shares_encoder = encoder.name == ENCODER
        self.encoder = encoder if self.shares_encoder else Encoder(ENCODER, threads)
        self._weights = load_file(WEIGHTS)

    def read(self, texts: Sequence[str]) -> list[Purpose]:
        return list(map(self.purpose, texts, self.encoder.vectors(texts)))

    def purpose(self, text: str, vector: NDArray[np.int8]) -> Purpose:
        features = statement_features(text, vector)
        topics = np.exp(self._weights["topics"] @ features)
        return Purpose(sigmoid(self._weights["acts"] @ features), topics / topics.sum())

    def outdates(self, features: Sequence[float]) -> float:
        """The chance that, for one question, a newer record takes the place of an older one."""
        return float(sigmoid(self._weights["outdates"] @ np.array(features, np.float32))[0])


def statement_features(text: str, vector: NDArray[np.int8]) -> Floats:
    tokens = ["^", *TOKEN.findall(text.lower().replace("’", "'")), "$"]
    words = np.zeros(WORD_BUCKETS, np.float32)
    for gram in [*tokens, *map(" ".join, pairwise(tokens))]:
        words[zlib.crc32(gram.encode()) % WORD_BUCKETS] = 1
    meaning = vector.astype(np.float32)
    parts = [meaning / np.linalg.norm(meaning), words / np.linalg.norm(words), np.ones(1)]
    return np.concatenate(parts, dtype=np.float32)
