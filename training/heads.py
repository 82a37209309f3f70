"""Fitting the small heads: `make train-router ARGS=heads`. It prints the test figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
from safetensors.numpy import save_file

from nightmesh_memory.models.chances import sigmoid
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.heads import ENCODER, THRESHOLDS, WEIGHTS, Floats, statement_features
from nightmesh_memory.models.labels import Act, Topic
from training.cards import DATA, Card, filled, frames_of, read_cards
from training.linear import fit_linear, report
from training.outdating import fit_outdating_head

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


def fit_statement_heads(encoder: Encoder) -> dict[str, Floats]:
    random = Random(0)
    cards = read_cards(validation=False)
    lines = [*read_acts("train-*.txt"), *card_lines(cards, random), *framed_lines(cards, random)]
    features = features_of(lines, encoder)
    holds, weights = act_targets(lines)
    # The rarer side of each act counts for more, by the root of the ratio.
    weights *= np.where(holds, np.sqrt((weights * (1 - holds)).sum(0) / (weights * holds).sum(0)), 1)
    acts = fit_linear(features, holds, weights, DECAY)
    with_topic = [row for row, line in enumerate(lines) if line.topic is not None]
    one_hot = np.array([[line.topic == topic for topic in Topic] for line in lines], np.float32)
    topics = fit_linear(features[with_topic], one_hot[with_topic], None, DECAY)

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


def fit_heads() -> None:
    encoder = Encoder(ENCODER)
    weights = fit_statement_heads(encoder)
    weights["outdates"] = fit_outdating_head(encoder)
    save_file(weights, WEIGHTS)
