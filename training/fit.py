"""Tuning the judge: low-rank changes to the reranker's upper layers, and its new heads."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import peft
import torch
import transformers
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from nightmesh.core.hub import fetch_model
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.labels import Part, Relation
from nightmesh_memory.models.modules import JudgeModule
from nightmesh_memory.settings import MemorySettings
from training.averaging import Changes
from training.cards import LANGUAGES, Card, filled, read_cards
from training.drawing import CardDraw
from training.example import Example
from training.grids import GridDraw

RANK = 16
SCALE = 2
FROZEN_LAYERS = 2
LEARNING_RATE = 1.2e-3
BATCH_TOKENS = 400
NEIGHBOURS = 16
# A batch holds one length, and so mostly one kind of example. A step takes several.
BATCHES_PER_STEP = 4
GRID_DRAWS = 6
UNLABELLED = -100
# Half precision is faster only where the processor has instructions for it.
HALVED = torch.cpu._is_avx512_bf16_supported()
Batch = dict[str, Tensor]


def fit(epochs: int, seed: int) -> Changes:
    torch.manual_seed(0)  # runs that start from the same heads can be averaged
    random = Random(seed)
    folder = fetch_model(MemorySettings().judge)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = _tunable(folder)
    encoder = Encoder(MemorySettings().encoder)
    training, validation = (_draws(read_cards(validation=held_out), encoder, random) for held_out in (False, True))
    grids = [GridDraw(language, random) for language in LANGUAGES] * GRID_DRAWS
    batches = [batch for _ in range(epochs) for batch in _batches(training + grids, tokenizer, random)]
    steps = [batches[start : start + BATCHES_PER_STEP] for start in range(0, len(batches), BATCHES_PER_STEP)]
    held_out = list(_batches(validation, tokenizer, random))
    tuned = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(tuned, LEARNING_RATE, weight_decay=0.01, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 100, len(steps))
    started = time.monotonic()
    cores = torch.get_num_threads()
    # The matrices are small, so cores do more with a batch each than with a share of every batch.
    torch.set_num_threads(max(1, cores // BATCHES_PER_STEP))

    def gradients(batch: Batch) -> tuple[Tensor, ...]:
        return torch.autograd.grad(_loss(_outputs(model, batch), batch), tuned)

    # peft would widen each input to 32 bits, only for autocast to narrow it again.
    with ThreadPoolExecutor(cores) as pool, disable_input_dtype_casting(model):
        for step, group in enumerate(steps, 1):
            for parameter, *parts in zip(tuned, *pool.map(gradients, group), strict=True):
                parameter.grad = torch.stack(parts).sum(0)
            torch.nn.utils.clip_grad_norm_(tuned, 1)
            optimizer.step()
            schedule.step()
            if step % math.ceil(len(steps) / 4) == 0 or step == len(steps):
                minutes = (time.monotonic() - started) / 60
                print(f"{step} of {len(steps)} steps, {minutes:.0f} min:", _accuracies(model, held_out), flush=True)
    torch.set_num_threads(cores)
    return _changes(model)


def _tunable(folder: Path) -> Any:
    model = JudgeModule(folder).eval()  # with no dropout: each draw is new, and it would double the time
    layers = "|".join(map(str, range(FROZEN_LAYERS, len(model.body.encoder.layer))))
    targets = rf"body\.encoder\.layer\.({layers})\..*(query|key|value|dense)|pool"
    peft.inject_adapter_in_model(peft.LoraConfig(r=RANK, lora_alpha=RANK * SCALE, target_modules=targets), model)
    for name, parameter in model.named_parameters():
        parameter.requires_grad = "lora_" in name or name.startswith(("relations", "intents", "parts"))
        if HALVED and not parameter.requires_grad and "LayerNorm" not in name and "embeddings" not in name:
            parameter.data = parameter.data.bfloat16()
    return model


def _changes(model: Any) -> Changes:
    return {
        name.replace("lora_A.default.weight", "weight.down").replace("lora_B.default.weight", "weight.up"): (
            parameter.detach() * (SCALE if "lora_B" in name else 1)
        ).half()
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    }


def _draws(cards: list[Card], encoder: Encoder, random: Random) -> list[CardDraw]:
    """The nearest cards of the same file, where no two are about one fact, give the wrong candidates."""
    subjects = {
        id(card): filled(lines[0].split("=>")[0], *card.values[:2]).text
        for card in cards
        if (lines := card.lines["say"] or card.lines["fact"])
    }
    vectors = dict(zip(subjects, np.array(encoder.vectors(list(subjects.values())), float), strict=True))
    draws = []
    for card in cards:
        others = [other for other in cards if other.file == card.file and other is not card and id(other) in vectors]
        if (own := vectors.get(id(card))) is not None:
            others.sort(key=lambda other: -own @ vectors[id(other)] / np.linalg.norm(vectors[id(other)]))
            others = others[:NEIGHBOURS] * 4 + others
        draws.append(CardDraw(card, others, random))
    return draws


def _batches(draws: Sequence[CardDraw | GridDraw], tokenizer: Any, random: Random) -> Iterator[Batch]:
    """Each holds examples of one length, so that nothing is padding."""
    examples = [example for draw in draws for example in draw.examples()]
    random.shuffle(examples)
    encodings = tokenizer.backend_tokenizer.encode_batch([example.text for example in examples])
    by_length = defaultdict(list)
    for example, encoding in zip(examples, encodings, strict=True):
        by_length[len(encoding) + len(encoding) % 2].append((example, encoding))
    groups = [
        (length, rows[start : start + size])
        for length, rows in by_length.items()
        for size in [BATCH_TOKENS // max(length, 20)]
        for start in range(0, len(rows), size)
    ]
    random.shuffle(groups)
    for length, group in groups:
        rows = [_row(example, encoding, length) for example, encoding in group]
        yield {name: torch.tensor([row[name] for row in rows]) for name in rows[0]}


def _row(example: Example, encoding: Any, length: int) -> dict[str, Any]:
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


def _outputs(model: Any, batch: Batch) -> Batch:
    with torch.autocast("cpu", torch.bfloat16, enabled=HALVED):
        relations, intents, parts = model(model.body.get_input_embeddings()(batch["ids"]), batch["mask"])
    return {"relations": relations, "intents": intents, "parts": parts[..., :-1], "cuts": parts[..., -1]}


def _loss(outputs: Batch, batch: Batch) -> Tensor:
    total = torch.zeros(())
    for name, weight in {"relations": 1, "intents": 0.7, "parts": 0.08, "cuts": 0.3}.items():
        labelled = batch[name] != UNLABELLED
        measure = binary_cross_entropy_with_logits if batch[name].is_floating_point() else cross_entropy
        total = total + weight * measure(outputs[name][labelled].float(), batch[name][labelled], reduction="sum")
    return total / 32


@torch.no_grad()
def _accuracies(model: Any, batches: list[Batch]) -> dict[str, float]:
    right = defaultdict[str, list[bool]](list)
    for batch in batches:
        outputs = _outputs(model, batch)
        judged = {
            relation.name: (outputs["relations"][:, relation] > 0, batch["relations"][:, relation])
            for relation in Relation
        }
        judged |= {name: (outputs[name].argmax(-1), batch[name]) for name in ("intents", "parts")}
        for name, (given, wanted) in judged.items():
            right[name.lower()] += (given == wanted)[wanted != UNLABELLED].tolist()
    return {name: round(float(np.mean(outcomes)), 3) for name, outcomes in right.items()}
