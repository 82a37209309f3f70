"""Reading a message: where its statements part, what each is for, and the fact that it states."""

from collections.abc import Iterator
from dataclasses import replace

from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.v1.memory_pb2 import Fact
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import ERASING
from nightmesh_memory.language.statements import (
    CLAUSE_BREAK,
    ENDS_AS_A_JOKE,
    MEANS_PREVIOUS,
    OWN_SUBJECT,
    TAKES_BACK,
    Statement,
    pieces_of,
)
from nightmesh_memory.language.structure import ADDS, USER, fact_in
from nightmesh_memory.models.judge import Judge, Reading
from nightmesh_memory.models.labels import Intent, Part

SURE_FIX = 0.9


def statements_in(message: str, judge: Judge, config: Config) -> list[Statement]:
    pieces = list(pieces_of(message))
    readings = dict(zip(pieces, judge.read(pieces), strict=True))
    clauses = [clause for piece in pieces for clause in _clauses(piece, readings[piece])]
    unread = [clause for clause in clauses if clause not in readings]
    readings.update(zip(unread, judge.read(unread), strict=True))
    judge.uses["intent head"] += len(clauses)
    judge.uses["span head"] += len(clauses) * (config.span_threshold < 1)
    statements: list[Statement] = []
    for clause in clauses:
        if TAKES_BACK.match(clause):
            statements[-1:] = [replace(each, intent=Intent.GENERAL) for each in statements[-1:]]
            continue
        statement = _statement(clause, readings[clause], config)
        if statements and MEANS_PREVIOUS.match(clause):
            both = f"{statements[-1].text} {clause}"
            # "Remove them" may be about files. What came before says whether it is about memory.
            if statement.intent is Intent.FORGET or (ERASING.search(clause) and _asks_to_forget(both, judge)):
                statements[-1] = Statement(both, Intent.FORGET)
                continue
        statements.append(statement)
    return statements


def value_in(text: str, reading: Reading) -> str:
    values = [span for span in reading.spans if span.part is Part.VALUE]
    return text[values[0].start : values[-1].end].strip() if values else ""


def _asks_to_forget(text: str, judge: Judge) -> bool:
    [reading] = judge.read([text])
    return bool(reading.intents[Intent.FORGET] >= 0.5)


def _clauses(piece: str, reading: Reading) -> Iterator[str]:
    start = 0
    # A clause cut out of a joke or a supposition would read as a fact.
    for seam in CLAUSE_BREAK.finditer(piece) if reading.cuts and reading.intents[Intent.ASKS] < 0.5 else ():
        # In "My son is six and plays chess", the second part would lose whose fact it is.
        borrows_subject = not OWN_SUBJECT.match(piece[seam.end() :]) and any(
            span.part is Part.ENTITY and start <= span.start < seam.start() for span in reading.spans
        )
        is_cut = any(first <= seam.end() < last for first, last in reading.cuts)
        if is_cut and not borrows_subject and seam.start() > start:
            yield piece[start : seam.start()]
            start = seam.end()
    yield piece[start:]


def _statement(text: str, reading: Reading, config: Config) -> Statement:
    chances, request = reading.intents, Statement(text, Intent.FORGET)
    if (chances[Intent.FORGET] >= 0.5 and ERASING.search(text)) or (request.topic and chances[Intent.GENERAL] < 0.5):
        return request
    # The judge takes "Maybe my desk is A1" for a supposition, and it is worth the user's approval.
    is_hedged = request.is_doubtful and chances[Intent.GENERAL] < 0.5 and not text.endswith(("?", "？"))
    if (chances[Intent.FACT] + chances[Intent.FIX] < config.fact_threshold and not is_hedged) or ENDS_AS_A_JOKE.search(
        text
    ):
        return Statement(text, Intent.ASKS)
    fact = fact_in(text) or _fact_from_spans(text, reading, config.span_threshold)
    is_fix = chances[Intent.FIX] >= (0.5 if request.signals_change or ADDS.search(text) else SURE_FIX)
    return Statement(text, Intent.FIX if is_fix else Intent.FACT, fact)


def _fact_from_spans(text: str, reading: Reading, threshold: float) -> Fact | None:
    parts = {span.part: text[span.start : span.end].strip() for span in reading.spans}
    is_clear = len(parts) == len(reading.spans) and all(span.chance > threshold for span in reading.spans)
    fits = all(0 < len(each) <= MAX_NAME_CHARACTERS for each in parts.values())
    if not (is_clear and fits and Part.ATTRIBUTE in parts and Part.VALUE in parts):
        return None
    entity, many = parts.get(Part.ENTITY, USER), bool(ADDS.search(text))
    return Fact(entity=entity, attribute=parts[Part.ATTRIBUTE], value=parts[Part.VALUE], many=many)
