"""Reading a message: where its statements part, what each is for, and the fact that it states."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nightmesh.core.terms import terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import ADDS, DELETES_ELSEWHERE, ERASING, FROM_NOW_ON, NOT_FORGETTING
from nightmesh_memory.language.quotations import Passage, passages_of
from nightmesh_memory.language.statements import (
    CLAUSE_BREAK,
    ENDS_AS_A_JOKE,
    MEANS_PREVIOUS,
    OWN_SUBJECT,
    TAKES_BACK,
    THE_USER,
    Statement,
    as_first_person,
    is_question,
    pieces_of,
    with_question_mark,
)
from nightmesh_memory.language.structure import fact_in
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.models.heads import Purpose
from nightmesh_memory.models.judge import Reading
from nightmesh_memory.models.labels import Act, Intent, Part

SURE_FIX = 0.9
LIKELY_CUT = 0.5
# The judge and the forget head must agree. One may be this unsure if the other is sure.
UNSURE = 0.15
SURE = 0.9
# "Thanks!" and "ok then" hold nothing that a search could want.
MIN_REMARK_TERMS = 2
KINDS_OF_MOVE = ("I moved to another city.", "I switched to other software.", "I joined another company.")
PLACE_MARGIN = 0.1


class Classifier:
    def __init__(self, models: Models, config: Config, *, as_facts: bool = False) -> None:
        self._models = models
        self._config = config
        self._as_facts = as_facts

    def statements_in(self, messages: Sequence[str]) -> list[list[Statement]]:
        """For each message. All of them go through the networks together."""
        passages = [[Passage(message)] if self._as_facts else passages_of(message) for message in messages]
        own = [passage.text for message in passages for passage in message if not passage.is_quoted]
        pieces = list(dict.fromkeys(piece for text in own for piece in pieces_of(text)))
        readings = self._read(pieces)
        clauses_of = {piece: list(clauses_in(piece, readings[piece], LIKELY_CUT)) for piece in pieces}
        clauses = list(dict.fromkeys(clause for piece in pieces for clause in clauses_of[piece]))
        readings |= self._read([clause for clause in clauses if clause not in readings])
        purposes = self._models.heads.read(list(map(as_first_person, clauses)))
        self._models.judge.uses["intent head"] += len(clauses)
        classified = {
            clause: self._statement(clause, readings[clause], purpose)
            for clause, purpose in zip(clauses, purposes, strict=True)
        }

        def statements_of(passage: Passage) -> Iterator[Statement]:
            for piece in pieces_of(passage.text):
                if passage.is_quoted:
                    yield Statement(piece, Intent.GENERAL, kind=pb.RECORD_KIND_QUOTED, intro=passage.intro)
                else:
                    yield from (classified[clause] for clause in clauses_of[piece])

        by_message = [[found for passage in message for found in statements_of(passage)] for message in passages]
        return by_message if self._as_facts else list(map(self._in_context, by_message))

    def _read(self, texts: list[str]) -> dict[str, Reading]:
        readings = self._models.judge.read(list(map(with_question_mark, texts)))
        return dict(zip(texts, readings, strict=True))

    def _statement(self, text: str, reading: Reading, purpose: Purpose) -> Statement:
        chances = reading.intents
        statement = Statement(text, Intent.FACT)
        if not self._as_facts and _asks_to_forget(statement, reading, purpose):
            return Statement(text, Intent.FORGET)
        if purpose.does(Act.INSTRUCTION):
            return replace(statement, kind=pb.RECORD_KIND_INSTRUCTION)
        # The judge takes "Maybe my desk is A1" for a supposition, and it is worth the user's approval.
        is_hedged = statement.is_doubtful and chances[Intent.GENERAL] < 0.5 and not is_question(text)
        is_fact = chances[Intent.FACT] + chances[Intent.FIX] >= self._config.fact_threshold or is_hedged
        is_addition = purpose.does(Act.ADDITION) and not is_question(text)
        is_fact = is_fact or is_addition or (THE_USER.match(text) is not None and not is_question(text))
        if not self._as_facts and (not is_fact or ENDS_AS_A_JOKE.search(text)):
            return _remark(text)
        is_fix = chances[Intent.FIX] >= (0.5 if statement.signals_change or ADDS.search(text) else SURE_FIX)
        if is_addition and ADDS.search(text):  # like a correction, it takes its subject from what was just said
            is_fix = True
        kind = pb.RECORD_KIND_PREFERENCE if purpose.does(Act.PREFERENCE) else pb.RECORD_KIND_UNSPECIFIED
        fact = fact_in(text)
        if fact and fact.attribute == "home" and "moved to" in text and not self._is_move_to_a_place(text):
            fact = None
        return Statement(text, Intent.FIX if is_fix else Intent.FACT, fact, kind)

    def _is_move_to_a_place(self, text: str) -> bool:
        """People also move to Linux, or to another firm."""
        vectors = np.array(self._models.heads.encoder.vectors([text, *KINDS_OF_MOVE]), np.float32)
        said, *kinds = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        to_a_place, *others = (float(said @ kind) for kind in kinds)
        return to_a_place > max(others) + PLACE_MARGIN

    def _in_context(self, alone: list[Statement]) -> list[Statement]:
        """Some statements change what the one before them means, or take their own meaning from the rest."""
        asks_something = any(statement.intent is Intent.ASKS for statement in alone)
        statements: list[Statement] = []
        for statement in alone:
            if statement.kind == pb.RECORD_KIND_QUOTED:
                statements.append(statement)
            elif TAKES_BACK.match(statement.text):
                if statements and statements[-1].asserts:
                    statements[-1] = _remark(statements[-1].text)
            elif statements and (request := self._forgetting_both(statements[-1], statement)):
                statements[-1] = replace(statements[-1], fact=None, is_withdrawn=True)
                statements.append(request)
            elif statements and statement.intent is Intent.FORGET and MEANS_PREVIOUS.match(statement.text):
                statements.append(_remark(statement.text))
            elif statement.kind == pb.RECORD_KIND_INSTRUCTION and asks_something:
                # In "What is TCP? Answer briefly." it holds for that question alone.
                statements.append(statement if FROM_NOW_ON.search(statement.text) else _remark(statement.text))
            else:
                statements.append(statement)
        return statements

    def _forgetting_both(self, previous: Statement, statement: Statement) -> Statement | None:
        """ "Remove them" may be about files. What came before says whether it is about memory."""
        if not (MEANS_PREVIOUS.match(statement.text) and ERASING.search(statement.text)):
            return None
        both = Statement(f"{previous.text} {statement.text}", Intent.FORGET)
        [reading] = self._models.judge.read([both.text])
        [purpose] = self._models.heads.read([both.text])
        is_plain = statement.intent is Intent.FORGET and (statement.topic or reading.intents[Intent.FORGET] >= 0.5)
        is_judged = reading.intents[Intent.FORGET] >= 0.5 and _asks_to_forget(both, reading, purpose)
        return both if is_plain or is_judged else None


def value_in(text: str, reading: Reading) -> str:
    values = [span for span in reading.spans if span.part is Part.VALUE]
    return text[values[0].start : values[-1].end].strip() if values else ""


def _remark(text: str) -> Statement:
    """A question is not kept, and nor is a word or two."""
    is_kept = not is_question(text) and len(terms_of(text)) >= MIN_REMARK_TERMS
    return Statement(text, Intent.ASKS, kind=pb.RECORD_KIND_REMARK if is_kept else pb.RECORD_KIND_UNSPECIFIED)


def _asks_to_forget(statement: Statement, reading: Reading, purpose: Purpose) -> bool:
    if NOT_FORGETTING.search(statement.text) or DELETES_ELSEWHERE.search(statement.text):
        return False
    if statement.topic:
        return bool(purpose.acts[Act.FORGET] >= UNSURE)
    judged = reading.intents[Intent.FORGET]
    if not ERASING.search(statement.text):
        return bool(min(judged, purpose.acts[Act.FORGET]) >= SURE)
    return purpose.does(Act.FORGET) and bool(judged >= (UNSURE if purpose.acts[Act.FORGET] >= SURE else 0.5))


def clauses_in(piece: str, reading: Reading, least_chance: float) -> Iterator[str]:
    """Cut wherever another fact starts with at least this chance."""
    # A clause cut out of a joke or a supposition would read as a fact.
    if reading.intents[Intent.ASKS] >= 0.5:
        yield piece
        return
    start = 0
    for seam in CLAUSE_BREAK.finditer(piece):
        # In "My son is six and plays chess", the second part would lose whose fact it is.
        borrows_subject = not OWN_SUBJECT.match(piece[seam.end() :]) and any(
            span.part is Part.ENTITY and start <= span.start < seam.start() for span in reading.spans
        )
        is_cut = any(first <= seam.end() < last and chance >= least_chance for first, last, chance in reading.cuts)
        if is_cut and not borrows_subject and seam.start() > start:
            yield piece[start : seam.start()]
            start = seam.end()
    yield piece[start:]
