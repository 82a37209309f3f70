"""Fitting the small heads: `python -m training.heads`. It takes about a minute, and prints the test figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from safetensors.numpy import save_file
from torch.nn import functional

from nightmesh_memory.language.cues import CHANGING
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.heads import ENCODER, THRESHOLDS, WEIGHTS, Floats, sigmoid, statement_features
from nightmesh_memory.models.judge import Judge
from nightmesh_memory.models.labels import Act, Relation, Topic
from nightmesh_memory.retrieval.ranking import share_of_terms
from nightmesh_memory.router.outdating import Answer, outdating_features
from nightmesh_memory.settings import MemorySettings
from training.cards import DATA, Card, filled, frames_of, read_cards

ACTS_OF_LABEL = {
    "forget": {Act.FORGET},
    "instruction": {Act.INSTRUCTION},
    "preference": {Act.PREFERENCE},
    "task": {Act.TASK},
    "overview": {Act.OVERVIEW},
    "addition": {Act.ADDITION},
    "mention": {Act.MENTION},
}
# The acts that a label leaves open. Cards were not labelled for all of them: a `say` line may be a preference.
OPEN_ACTS = {
    "command": {Act.TASK, Act.MENTION},
    "forget": {Act.MENTION},
    "instruction": {Act.PREFERENCE},
    "addition": {Act.PREFERENCE},
    "other": {Act.MENTION},
    "say": {Act.PREFERENCE, Act.INSTRUCTION},
    "change": {Act.INSTRUCTION},
    "fix": {Act.PREFERENCE},
    "plain": {Act.PREFERENCE, Act.MENTION},
    "general": {Act.TASK},
    "unreal": {Act.TASK, Act.MENTION},
    "question": {Act.MENTION},
    "ask": {Act.MENTION},
    "miss": {Act.MENTION},
}
# The most lines to take for each tag.
LINES_FROM_CARDS = {
    "forget": 700,
    "say": 500,
    "change": 400,
    "fix": 150,
    "plain": 245,
    "general": 300,
    "chat": 200,
    "ask": 700,
    "miss": 400,
}
CARD_LINE_WEIGHT = 0.3
CARDS_FOR_A_FRAME = 12
DECAY = 0.02


@dataclass(frozen=True)
class Labelled:
    text: str
    label: str
    topic: Topic | None = None
    weight: float = 1


@dataclass(frozen=True)
class Triple:
    question: str
    old: str
    new: str
    outdates: bool


def read_acts(pattern: str) -> Iterator[Labelled]:
    paths = sorted((DATA / "acts").glob(pattern))
    for line in (line for path in paths for line in path.read_text(encoding="utf-8").splitlines()):
        if not line.startswith("#"):
            tag, texts = line.split(":", 1)
            label, _, topic = tag.partition("/")
            for text in texts.split("|"):
                yield Labelled(text.strip(), label, Topic[topic.upper()] if topic else None)


def card_lines(cards: list[Card], random: Random) -> Iterator[Labelled]:
    for tag, most in LINES_FROM_CARDS.items():
        texts = [filled(line, *(card.values or ["it"])[:2]).text for card in cards for line in card.lines[tag]]
        chosen = random.sample(texts, min(most, len(texts)))
        if tag == "forget":
            for card in random.sample([card for card in cards if card.lines["say"]], 40 + len(chosen) // 4):
                chosen.append(random.choice(frames_of(card.language)["forget"]).replace("{a}", card.title))
        if tag == "say":  # "Don't forget that…" states its fact, unlike a mention
            for card in random.sample([card for card in cards if card.lines["say"]], len(chosen) // 8):
                said = filled(random.choice(card.lines["say"]), card.values[0]).text
                chosen.append(random.choice(frames_of(card.language)["keep"]).replace("{s}", said))
        for text in chosen:
            yield Labelled(text, tag, weight=CARD_LINE_WEIGHT)


def framed_lines(cards: list[Card], random: Random) -> Iterator[Labelled]:
    for line in (DATA / "acts/frames.txt").read_text(encoding="utf-8").splitlines()[1:]:
        tag, frames = line.split(":", 1)
        language, label = tag.split("/")
        subjects = [card for card in cards if card.language == language and card.lines["say"]]
        for frame in frames.split("|"):
            for card in random.sample(subjects, CARDS_FOR_A_FRAME):
                text = frame.strip().replace("{a}", card.title).replace("{v}", card.values[0])
                yield Labelled(text, label, weight=CARD_LINE_WEIGHT)


def features_of(lines: list[Labelled], encoder: Encoder) -> Floats:
    texts = [line.text for line in lines]
    return np.stack(list(map(statement_features, texts, encoder.vectors(texts))))


def act_targets(lines: list[Labelled]) -> tuple[Floats, Floats]:
    """For each line and act, whether it holds, and how much that counts."""
    holds = [[act in ACTS_OF_LABEL.get(line.label, ()) for act in Act] for line in lines]
    weights = [[0 if act in OPEN_ACTS.get(line.label, ()) else line.weight for act in Act] for line in lines]
    return np.array(holds, np.float32), np.array(weights, np.float32)


def fit(features: Floats, targets: Floats, weights: Floats | None, decay: float) -> Floats:
    """Logistic regression for each column. With no weights, one softmax over the columns."""
    inputs = torch.tensor(features)
    wanted = torch.tensor(targets)
    matrix = torch.zeros(targets.shape[1], features.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([matrix], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = inputs @ matrix.T
        if weights is None:
            total = functional.cross_entropy(logits, wanted, reduction="sum")
        else:
            total = functional.binary_cross_entropy_with_logits(logits, wanted, torch.tensor(weights), reduction="sum")
        total = total + decay * matrix[:, :-1].square().sum()
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)
    return matrix.detach().numpy()


def report(name: str, found: np.ndarray, holds: np.ndarray) -> None:
    hits = (found & holds).sum()
    print(f"{name}: found {hits} of {holds.sum()}, wrongly {(found & ~holds).sum()} of {(~holds).sum()}", flush=True)


def fit_statement_heads(encoder: Encoder) -> dict[str, Floats]:
    random = Random(0)
    cards = read_cards(validation=False)
    lines = [*read_acts("train-*.txt"), *card_lines(cards, random), *framed_lines(cards, random)]
    features = features_of(lines, encoder)
    holds, weights = act_targets(lines)
    # The rarer side of each act counts for more, by the root of the ratio.
    weights *= np.where(holds, np.sqrt((weights * (1 - holds)).sum(0) / (weights * holds).sum(0)), 1)
    acts = fit(features, holds, weights, DECAY)
    with_topic = [row for row, line in enumerate(lines) if line.topic is not None]
    one_hot = np.array([[line.topic == topic for topic in Topic] for line in lines], np.float32)
    topics = fit(features[with_topic], one_hot[with_topic], None, DECAY)

    tests = {
        "development.txt": list(read_acts("development.txt")),
        "test.txt": list(read_acts("test.txt")),
        "held-out voice": [*card_lines(read_cards(validation=True), random)],
    }
    for name, lines in tests.items():
        features = features_of(lines, encoder)
        holds, weights = act_targets(lines)
        for act in Act:
            counts = weights[:, act] > 0
            found = sigmoid(features[counts] @ acts[act]) >= THRESHOLDS[act]
            report(f"{name}, {act.name.lower()}", found, holds[counts, act] > 0)
        chosen = (features @ topics.T).argmax(1)
        right = [line.topic == topic for line, topic in zip(lines, chosen, strict=True) if line.topic is not None]
        print(f"{name}, topic: {sum(right)} of {len(right)}")
    return {"acts": acts, "topics": topics}


def triples_of(card: Card, random: Random) -> Iterator[Triple]:
    """A true update, and the changes that only resemble one: to a sibling fact, or by one more value."""

    def line(tag: str, value: str, old: str = "") -> str:
        return filled(random.choice(card.lines[tag]), value, old).text

    for _ in range(3):
        old, new = random.sample(card.values, 2)
        said = line("say", old)
        question = line("ask", old)
        if card.lines["change"]:
            yield Triple(question, said, line("change", new, old), True)
        if card.lines["add"]:
            yield Triple(question, said, line("add", new, old), False)
        sibling, its_question = (filled(text, new).text for text in random.choice(card.steps("fact"))[:2])
        # No more often than true updates have them, or words of change would seem to mark a sibling.
        if not CHANGING.search(sibling) and random.random() < 0.5:
            sibling = random.choice({"en": ["Now ", "Update: "], "zh": ["现在", "改了，"]}[card.language]) + sibling
        yield Triple(question, said, sibling, False)
        if card.lines["change"]:
            yield Triple(its_question, sibling, line("change", new, old), False)


def triple_features(triples: list[Triple], encoder: Encoder, judge: Judge) -> Floats:
    def chances(relation: Relation, pairs: list[tuple[str, str]]) -> Floats:
        vectors = np.array(encoder.vectors([text for pair in pairs for text in pair]), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        cosines = (vectors[::2] * vectors[1::2]).sum(1).clip(0, 1)
        likeness = [(float(cosine), share_of_terms(*pair)) for cosine, pair in zip(cosines, pairs, strict=True)]
        return judge.weigh(relation, pairs, likeness)[:, relation]

    old = chances(Relation.ANSWERS, [(triple.question, triple.old) for triple in triples])
    new = chances(Relation.ANSWERS, [(triple.question, triple.new) for triple in triples])
    replaces = chances(Relation.REPLACES, [(triple.new, triple.old) for triple in triples])
    rows = [
        outdating_features(triple.question, Answer(triple.old, old[row]), Answer(triple.new, new[row]), replaces[row])
        for row, triple in enumerate(triples)
    ]
    return np.array(rows, np.float32)


def fit_outdating_head(encoder: Encoder, judge: Judge) -> Floats:
    """On the voice that the judge never saw, since it is too sure of the others. A third of its cards are the test."""
    random = Random(0)
    cards = [card for card in read_cards(validation=True) if card.lines["say"] and card.lines["fact"]]
    train = [triple for place, card in enumerate(cards) if place % 3 for triple in triples_of(card, random)]
    test = [triple for card in cards[::3] for triple in triples_of(card, random)]
    holds = np.array([[triple.outdates] for triple in train], np.float32)
    matrix = fit(triple_features(train, encoder, judge), holds, np.ones_like(holds), 0.5)
    found = triple_features(test, encoder, judge) @ matrix[0] >= 0
    report("test cards, outdates", found, np.array([triple.outdates for triple in test]))
    return matrix


def fit_heads() -> None:
    encoder = Encoder(ENCODER)
    weights = fit_statement_heads(encoder)
    weights["outdates"] = fit_outdating_head(encoder, Judge(MemorySettings().judge))
    save_file(weights, WEIGHTS)


if __name__ == "__main__":
    fit_heads()
