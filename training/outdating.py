"""Fitting the outdating head, on the voice that the networks never saw, since they are too sure of the others."""

from random import Random

import numpy as np

from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.heads import Floats
from nightmesh_memory.models.judge import Judge
from nightmesh_memory.models.labels import Relation
from nightmesh_memory.models.reviewer import Reviewer
from nightmesh_memory.retrieval.ranking import share_of_terms
from nightmesh_memory.router.outdating import Answer, outdating_features
from nightmesh_memory.settings import MemorySettings
from training.cards import read_cards
from training.drawing import card_draws
from training.example import Update
from training.linear import fit_linear, report

DRAWS = 2
DECAY = 0.5


def fit_outdating_head(encoder: Encoder) -> Floats:
    """A third of the cards are the test."""
    judge = Judge(MemorySettings().judge)
    reviewer = Reviewer(MemorySettings().reviewer)
    draws = card_draws(read_cards(validation=True), encoder, Random(0))
    train = [update for place, draw in enumerate(draws) if place % 3 for _ in range(DRAWS) for update in draw.updates()]
    test = [update for draw in draws[::3] for update in draw.updates()]
    holds = np.array([[update.outdates] for update in train], np.float32)
    matrix = fit_linear(_features(train, encoder, judge, reviewer), holds, np.ones_like(holds), DECAY)
    found = _features(test, encoder, judge, reviewer) @ matrix[0] >= 0
    report("test cards, outdates", found, np.array([update.outdates for update in test]))
    return matrix


def _features(updates: list[Update], encoder: Encoder, judge: Judge, reviewer: Reviewer) -> Floats:
    def chances(relation: Relation, pairs: list[tuple[str, str]]) -> Floats:
        vectors = np.array(encoder.vectors([text for pair in pairs for text in pair]), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        cosines = (vectors[::2] * vectors[1::2]).sum(1).clip(0, 1)
        likeness = [(float(cosine), share_of_terms(*pair)) for cosine, pair in zip(cosines, pairs, strict=True)]
        return judge.weigh(relation, pairs, likeness)[:, relation]

    old_chances = chances(Relation.ANSWERS, [(update.question, update.earlier) for update in updates])
    new_chances = chances(Relation.ANSWERS, [(update.question, update.later) for update in updates])
    replaces = chances(Relation.REPLACES, [(update.later, update.earlier) for update in updates])
    rows = []
    for place, update in enumerate(updates):
        old = Answer(update.earlier, old_chances[place])
        new = Answer(update.later, new_chances[place])
        [reviewed] = reviewer.outdates(update.question, [(update.earlier, update.later)])
        rows.append(outdating_features(update.question, old, new, replaces[place], reviewed))
    return np.array(rows, np.float32)
