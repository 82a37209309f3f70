"""Fitting chances to the networks' outputs, on the candidates that held-out stores hand them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from nightmesh.v1.memory_pb2 import Origin
from nightmesh_memory.language.records import new_record
from nightmesh_memory.models import judge, reviewer
from nightmesh_memory.models.chances import Chances, logit, sigmoid
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.heads import Floats
from nightmesh_memory.models.judge import Judge, Likeness
from nightmesh_memory.models.labels import Relation
from nightmesh_memory.models.reviewer import Reviewer, is_unsure
from nightmesh_memory.retrieval.ranking import Query, Ranking
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.router.forget_targets import FORGET_CANDIDATES
from nightmesh_memory.router.linking import REPLACE_CANDIDATES
from nightmesh_memory.router.probing import FIRST_LOOK
from nightmesh_memory.settings import MemorySettings
from training.cards import LANGUAGES, Card, filled, read_cards
from training.linear import fit_linear

# Of each language. A store holds a few cards, so that many of its candidates are unrelated, as in a young one.
STORES = 6
CARDS_IN_A_STORE = 10
CANDIDATES = {
    Relation.ANSWERS: FIRST_LOOK,
    Relation.LEADS: FIRST_LOOK,
    Relation.REPLACES: REPLACE_CANDIDATES,
    Relation.FORGETS: FORGET_CANDIDATES,
}
# Whether a relation holds between a card's line and its `say` line.
LINES = (
    (Relation.ANSWERS, "ask", True),
    (Relation.ANSWERS, "miss", False),
    (Relation.LEADS, "ask", False),
    (Relation.REPLACES, "change", True),
    (Relation.REPLACES, "add", False),
    (Relation.FORGETS, "forget", True),
)
# A relation, a text, and the one stored statement that it holds of, if any.
Case = tuple[Relation, str, str]


@dataclass(frozen=True)
class Weighed:
    """One candidate that a store handed the judge."""

    relation: Relation
    pair: tuple[str, str]
    likeness: Likeness
    chances: Chances  # by Relation
    holds: bool


def calibrate_judge() -> None:
    """For each relation, the weights of the judge's logit, the cosine, the share of words, and a constant."""
    weighed = list(_weighed(Judge(MemorySettings().judge, calibrated=False)))
    fitted = {}
    for relation in Relation:
        rows = [(logit(one.chances[relation]), *one.likeness, one.holds) for one in weighed if one.relation is relation]
        fitted[relation.name] = _logistic(relation, np.array(rows, np.float32))
    judge.CALIBRATION.write_text(json.dumps(fitted) + "\n", encoding="utf-8")


def calibrate_reviewer() -> None:
    """The weights of the reviewer's logit, the judge's, and a constant, where the judge is unsure."""
    uncalibrated = Reviewer(MemorySettings().reviewer, calibrated=False)
    weighed = list(_weighed(Judge(MemorySettings().judge)))
    fitted = {}
    for relation in (Relation.ANSWERS, Relation.LEADS):
        unsure = [one for one in weighed if one.relation is relation and is_unsure(one.chances[relation])]
        judged = np.array([one.chances for one in unsure])
        reviewed = uncalibrated.review([one.pair for one in unsure], judged)
        holds = np.array([one.holds for one in unsure], np.float32)
        columns = [logit(reviewed[:, relation]), logit(judged[:, relation]), holds]
        print(f"{relation.name}: the judge's Brier score is {np.mean((judged[:, relation] - holds) ** 2):.3f}")
        fitted[relation.name] = _logistic(relation, np.array(columns, np.float32).T)
    reviewer.CALIBRATION.write_text(json.dumps(fitted) + "\n", encoding="utf-8")


def _weighed(first_judge: Judge) -> Iterator[Weighed]:
    encoder = Encoder(MemorySettings().encoder)
    random = Random(0)
    for language in LANGUAGES * STORES:
        cards = [card for card in read_cards(validation=True) if card.language == language and card.lines["say"]]
        stored, cases = zip(*(_draw(card, random) for card in random.sample(cards, CARDS_IN_A_STORE)), strict=True)
        memory = _memory([text for texts in stored for text in texts], encoder)
        for relation, text, wanted in (case for card_cases in cases for case in card_cases):
            ranking = Ranking(memory.records, memory.index, Query(text, encoder.vectors([text])[0]))
            found = [candidate.record for candidate in ranking.best(CANDIDATES[relation])]
            pairs = [(text, record.text) for record in found]
            likeness = list(map(ranking.likeness, found))
            rows = first_judge.weigh(relation, pairs, likeness)
            for pair, alike, chances in zip(pairs, likeness, rows, strict=True):
                yield Weighed(relation, pair, alike, chances, pair[1] == wanted)


def _draw(card: Card, random: Random) -> tuple[list[str], list[Case]]:
    """What is stored, and what is then judged against it. No case is stored before it is judged."""
    old, new = random.sample(card.values, 2)
    said = filled(random.choice(card.lines["say"]), old).text
    *stored, (unstored, unanswered) = [
        (filled(statement, new).text, filled(question, new).text) for statement, question, *_ in card.steps("fact")
    ]
    cases = [(Relation.ANSWERS, question, statement) for statement, question in stored]
    cases += [(Relation.ANSWERS, unanswered, ""), (Relation.REPLACES, unstored, "")]
    cases += [(Relation.LEADS, steps[-1], said) for steps in card.steps("hop")]
    for relation, tag, holds in LINES:
        for template in random.sample(card.lines[tag], min(2, len(card.lines[tag]))):
            text = filled(template, new if relation is Relation.REPLACES else old, old).text
            cases.append((relation, text, said if holds else ""))
    return [said, *(statement for statement, _ in stored)], cases


def _memory(texts: list[str], encoder: Encoder) -> UserMemory:
    memory = UserMemory(encoder.digest, encoder.dimensions)
    for text, vector in zip(texts, encoder.vectors(texts), strict=True):
        record = new_record(text, None, Origin())
        memory.records.put(record)
        memory.index_records([record], {record.id: memory.index_entry(record, vector)})
    return memory


def _logistic(relation: Relation, rows: Floats) -> list[float]:
    """A row is a network's logit, the other inputs, and the label. A constant is added to the inputs."""
    labels = rows[:, -1:]
    inputs = np.hstack([rows[:, :-1], np.ones_like(labels)])
    weights = fit_linear(inputs, labels, np.ones_like(labels), decay=0)
    before = np.mean((sigmoid(rows[:, :1]) - labels) ** 2)
    after = np.mean((sigmoid(inputs @ weights.T) - labels) ** 2)
    print(f"{relation.name}: {len(labels)} pairs, {labels.mean():.0%} true, Brier score {before:.3f} to {after:.3f}")
    return [round(weight, 3) for weight in weights[0].tolist()]
