"""What the judge and the reviewer are each tuned on, and how."""

from collections.abc import Iterable
from dataclasses import replace
from random import Random

import torch
import transformers

from nightmesh.core.hub import fetch_model
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.labels import Relation
from nightmesh_memory.models.modules import JudgeModule, ReviewerModule
from nightmesh_memory.settings import MemorySettings
from training.averaging import Changes
from training.batches import batches_of
from training.cards import LANGUAGES, read_cards
from training.drawing import CardDraw, card_draws
from training.example import Example
from training.fit import fit
from training.grids import GridDraw

JUDGE_EPOCHS = 2
GRID_DRAWS = 6
# The reviewer is five times as slow to tune, so it sees a sample: this many pairs of each relation.
# The router does not ask it about FORGETS, where it proved no better than the judge.
REVIEWER_PAIRS = {Relation.ANSWERS: 22_000, Relation.REPLACES: 6_500, Relation.FORGETS: 2_500}
REVIEWER_HELD_OUT_SHARE = 0.02


def fit_judge(seed: int) -> Changes:
    torch.manual_seed(0)  # runs that start from the same heads can be averaged
    random = Random(seed)
    folder = fetch_model(MemorySettings().judge)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    training, validation = _draws(random)
    batches = []
    for _ in range(JUDGE_EPOCHS):
        batches += batches_of([example for draw in training for example in draw.examples()], tokenizer, 400, random)
    held_out = batches_of([example for draw in validation for example in draw.examples()], tokenizer, 400, random)
    return fit(JudgeModule(folder), batches, held_out, frozen_layers=2, rate=1.2e-3)


def fit_reviewer() -> Changes:
    torch.manual_seed(0)
    random = Random(0)
    folder = fetch_model(MemorySettings().reviewer)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    training, validation = _draws(random)
    batches = batches_of(reviewer_examples(training, 1, random), tokenizer, 256, random)
    held_out = batches_of(reviewer_examples(validation, REVIEWER_HELD_OUT_SHARE, random), tokenizer, 256, random)
    return fit(ReviewerModule(folder), batches, held_out, frozen_layers=4, rate=6e-4)


def reviewer_examples(draws: Iterable[CardDraw | GridDraw], share: float, random: Random) -> list[Example]:
    """Its base model reads the evidence first. It weighs a replacement for one question, where the judge has none."""
    pairs = []
    for draw in draws:
        pairs += [example for example in draw.examples() if Relation.REPLACES not in example.relations]
        pairs += [update.example() for update in draw.updates()]
    chosen = []
    for relation, count in REVIEWER_PAIRS.items():
        labelled = [example for example in pairs if relation in example.relations]
        chosen += random.sample(labelled, round(count * share))
    return [replace(example, text=(example.text[1], example.text[0])) for example in chosen]


def _draws(random: Random) -> tuple[list[CardDraw | GridDraw], list[CardDraw]]:
    """For training, and from the held-out voice."""
    encoder = Encoder(MemorySettings().encoder)
    cards = card_draws(read_cards(validation=False), encoder, random)
    grids = [GridDraw(language, random) for language in LANGUAGES] * GRID_DRAWS
    return [*cards, *grids], card_draws(read_cards(validation=True), encoder, random)
