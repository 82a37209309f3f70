"""What the outdating head sees: one question, an older answer to it, and a newer record that may replace that."""

import math
import re
from dataclasses import dataclass

from nightmesh.core.terms import terms_of
from nightmesh_memory.language.cues import ADDS, CHANGING
from nightmesh_memory.retrieval.ranking import share_of_terms

PLAUSIBLE = 0.15
CAPITALISED = re.compile(r"(?<![A-Za-z])[A-Z][A-Za-z]*")


@dataclass(frozen=True)
class Answer:
    text: str
    chance: float  # that it answers the question


def outdating_features(question: str, old: Answer, new: Answer, replaces: float) -> list[float]:
    return [
        min(_logit(new.chance), 0),
        min(_logit(new.chance) - _logit(old.chance), 0),
        _logit(replaces),
        new.chance >= PLAUSIBLE and replaces >= PLAUSIBLE,
        share_of_terms(question, new.text) - share_of_terms(question, old.text),
        bool(CHANGING.search(new.text)),
        bool(ADDS.search(new.text)),
        1,
    ]


def is_about_another(question: str, asked_about: str, other: str) -> bool:
    """Whether `other` is `asked_about` with something else in place of what the question names.

    "Room 215 seats twelve" is about another room than "Room 214 seats eight", for a question on room 214.
    """
    missing = set(terms_of(question)) & set(terms_of(asked_about)) - set(terms_of(other))
    names = _names(question[1:]) & missing  # its first letter is a capital anyway
    rivals = _names(other) - set(terms_of(asked_about))
    return any(_neighbours(name, asked_about) & _neighbours(rival, other) for name in names for rival in rivals)


def _neighbours(term: str, text: str) -> set[tuple[int, str]]:
    """The words on each side of a term, each with its side."""
    terms = terms_of(CHANGING.sub(" ", text))
    if term not in terms:
        return set()
    place = terms.index(term)
    return {(side, terms[place + side]) for side in (-1, 1) if 0 <= place + side < len(terms)}


def _names(text: str) -> set[str]:
    numbered = {term for term in terms_of(text) if any(map(str.isdigit, term))}
    return numbered.union(terms_of(" ".join(CAPITALISED.findall(text))))


def _logit(chance: float) -> float:
    chance = min(max(float(chance), 0.002), 0.998)
    return math.log(chance / (1 - chance))
