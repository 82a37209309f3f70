"""For one question, whether a newer record takes the place of an older answer. Both stay stored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import ADDS, ASKS_FOR_A_LIST, CHANGING, LAUGHING, says_change
from nightmesh_memory.language.lookalikes import is_about_another
from nightmesh_memory.language.rendering import spelled_out, wording
from nightmesh_memory.language.statements import names_what_changed
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.models.chances import logit
from nightmesh_memory.models.labels import Act, Relation
from nightmesh_memory.retrieval.ranking import Ranking, share_of_terms
from nightmesh_memory.router.paths import Ids, Path

# Below these the judge sees no sign of an update, and the reviewer is not asked.
POSSIBLE_UPDATE = 0.01
POSSIBLE_UNSTATED_UPDATE = 0.2
MAX_REVIEWED = 4
# Below this a newer record does not answer at all, and so takes no older one's place.
POSSIBLE_ANSWER = 0.02
# "The school has moved" has a subject of its own. If it also answers worse than this, it is about something else.
LEAST_SHARE = 0.75
# The chance that the head must give. With no word of change, the later statement is as likely to be one more value.
STATED_CHANGE_BAR = 0.35
LIST_CHANGE_BAR = 0.9
UNSTATED_CHANGE_BAR = 0.97


@dataclass(frozen=True)
class Answer:
    text: str
    chance: float  # that it answers the question


def successors(pairs: Sequence[tuple[Path, Path]], ranking: Ranking, models: Models, config: Config) -> dict[Ids, Path]:
    """Takes pairs of an older and a newer path. Gives each older one that is out of date, with what takes its place."""
    question = ranking.question
    pairs = [(old, new) for old, new in pairs if _may_outdate(question, old, new)]
    texts = [(spelled_out(old.last), spelled_out(new.last)) for old, new in pairs]
    likeness = [ranking.likeness_of_pair(new.last, old.last) for old, new in pairs]
    judged = models.judge.weigh(Relation.REPLACES, [(new, old) for old, new in texts], likeness)[:, Relation.REPLACES]
    least = [POSSIBLE_UPDATE if says_change(new.last.text) else POSSIBLE_UNSTATED_UPDATE for _, new in pairs]
    likeliest = [place for place in np.argsort(-judged) if judged[place] >= least[place]][:MAX_REVIEWED]
    reviews = judged[likeliest]
    if config.review_depth:
        reviews = models.reviewer.outdates(question, [texts[place] for place in likeliest])
        models.judge.uses["reviewer"] += len(likeliest)
    found: dict[Ids, Path] = {}
    for place, reviewed in zip(likeliest, reviews, strict=True):
        old, new = pairs[place]
        features = outdating_features(question, *_answers(old, new), judged[place], reviewed)
        if models.heads.outdates(features) >= _bar(question, new.last.text) and not _only_mentions(new, models):
            found.setdefault(old.ids, new)
    return found


def outdating_features(question: str, old: Answer, new: Answer, replaces: float, reviewed: float) -> list[float]:
    """What the outdating head sees. `replaces` is the judge's chance, and `reviewed` the reviewer's."""
    old_logit, new_logit, replaces_logit, reviewed_logit = logit([old.chance, new.chance, replaces, reviewed])
    return [
        reviewed_logit,
        replaces_logit,
        min(new_logit, 0),
        min(new_logit - old_logit, 0),
        share_of_terms(question, new.text) - share_of_terms(question, old.text),
        bool(CHANGING.search(new.text)),
        bool(ADDS.search(new.text)),
        1,
    ]


def _answers(old: Path, new: Path) -> tuple[Answer, Answer]:
    """A record at the start of a chain does its part by leading on."""
    if old.leads > old.answers:
        return Answer(wording(old.last), old.leads), Answer(wording(new.last), new.leads)
    return Answer(wording(old.last), old.answers), Answer(wording(new.last), new.answers)


def _may_outdate(question: str, old: Path, new: Path) -> bool:
    earlier, later = _answers(old, new)
    if later.chance < POSSIBLE_ANSWER or LAUGHING.search(new.last.text):
        return False
    if names_what_changed(new.last.text) and later.chance < earlier.chance * LEAST_SHARE:
        return False
    return not is_about_another(question, earlier.text, later.text)


def _bar(question: str, later: str) -> float:
    if not says_change(later):
        return UNSTATED_CHANGE_BAR
    return LIST_CHANGE_BAR if ASKS_FOR_A_LIST.search(question) else STATED_CHANGE_BAR


def _only_mentions(path: Path, models: Models) -> bool:
    """ "I always forget where I park" speaks of the fact, and does not state it."""
    [purpose] = models.heads.read([path.last.text])
    return purpose.does(Act.MENTION)
