"""Telling apart two statements that differ in the very name or number that a question asks about."""

import re

from nightmesh.core.terms import terms_of
from nightmesh_memory.language.cues import CHANGING

CAPITALISED = re.compile(r"(?<![A-Za-z])[A-Z][A-Za-z]*")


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
