"""Turning examples into tensors."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random
from typing import Any

import torch
from tokenizers import Encoding

from nightmesh_memory.models.labels import Part, Relation
from training.example import Example

# Short texts are batched as if they had this many tokens, so that they do not outweigh the rest of a step.
MIN_COUNTED_LENGTH = 20
UNLABELLED = -100

Batch = dict[str, torch.Tensor]


def batches_of(examples: Sequence[Example], tokenizer: Any, batch_tokens: int, random: Random) -> list[Batch]:
    """In random order. Each holds examples of about one length, so that little is padding."""
    shuffled = random.sample(examples, len(examples))
    encodings = tokenizer.backend_tokenizer.encode_batch([example.text for example in shuffled])
    by_length = defaultdict(list)
    for example, encoding in zip(shuffled, encodings, strict=True):
        length = len(encoding) + len(encoding) % 2
        by_length[length].append(_row(example, encoding, length))
    batches = []
    for length, rows in by_length.items():
        size = max(1, batch_tokens // max(length, MIN_COUNTED_LENGTH))
        for start in range(0, len(rows), size):
            group = rows[start : start + size]
            batches.append({name: torch.tensor([row[name] for row in group]) for name in group[0]})
    random.shuffle(batches)
    return batches


def _row(example: Example, encoding: Encoding, length: int) -> dict[str, Any]:
    parts = [UNLABELLED] * length
    cuts = [UNLABELLED] * length
    spare = [0] * (length - len(encoding))
    for place, (start, end) in enumerate(encoding.offsets):
        if example.marked and end > start:
            spans = example.marked.spans
            parts[place] = next((part for part, first, last in spans if start < last and end > first), Part.OTHER)
        if example.cuts is not None and end > start:
            cuts[place] = any(start <= cut < end for cut in example.cuts)
    return {
        "ids": encoding.ids + spare,
        "mask": [1.0] * len(encoding) + spare,
        "relations": [float(example.relations.get(relation, UNLABELLED)) for relation in Relation],
        "intents": UNLABELLED if example.intent is None else int(example.intent),
        "parts": list(map(int, parts)),
        "cuts": list(map(float, cuts)),
    }
