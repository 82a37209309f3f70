"""The doors that a fact comes through. Whichever it is, the fact ends up in one record."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nightmesh.core.errors import require
from nightmesh.core.terms import folded, mentions, terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.statements import MEANS_LAST_MESSAGE, Statement, without_value
from nightmesh_memory.language.structure import attribute_key, entity_key, fact_in
from nightmesh_memory.models.labels import Intent
from nightmesh_memory.store import forgetting, versions
from nightmesh_memory.store.reading import find, find_some
from nightmesh_memory.store.record import new_id, new_record, version_order
from nightmesh_memory.store.record_set import Draft

# With no `source_id` to go by, a write this soon after a message belongs to its turn.
TURN_LENGTH = timedelta(minutes=10)
CUE_CHARACTERS = 300


@dataclass(frozen=True)
class ClassifiedStatement:
    statement: Statement
    guesses: Sequence[str] = ()  # the records that it seems to replace, or to ask to forget
    subject: str = ""  # what a correction is about, where its own words don't say


def observe(draft: Draft, heard: list[ClassifiedStatement], origin: pb.Origin, hiding: forgetting.Hiding) -> None:
    message, turn, asked = new_id(), _same_turn(draft, origin) if origin.source_id else [], draft.prompt
    is_reply = asked.origin.session == origin.session and asked.origin.speaker != origin.speaker
    previous: pb.Record | None = None
    for each in heard:
        statement = each.statement
        if statement.intent is Intent.FORGET:
            clear = forgetting.about(draft, statement.topic, origin.speaker)
            if not clear and MEANS_LAST_MESSAGE.match(statement.text):
                clear = forgetting.about(draft, "that", origin.speaker)
            forgetting.hide(draft, clear + forgetting.guessed(draft, each.guesses, clear), hiding)
        elif statement.asserts:
            record = new_record(statement.text, statement.fact, origin)
            record.message, record.follows = message, previous.id if previous and statement.points_back else ""
            if is_reply:
                record.replies_to, record.cue = asked.message, asked.text
            if statement.is_doubtful:
                record.state = pb.RECORD_STATE_QUARANTINED
            twin = next((other for other in turn if not other.message and _is_same_fact(record, other)), None)
            previous = draft.get(_absorb(draft, twin, record, twin) if twin else _add(draft, record, each, previous))
    questions = [each.statement.text for each in heard if each.statement.is_question]
    prompt = pb.Record(text=" ".join(questions)[-CUE_CHARACTERS:], origin=origin, message=message)
    draft.prompt = prompt if origin.speaker else pb.Record()


def _add(draft: Draft, record: pb.Record, heard: ClassifiedStatement, previous: pb.Record | None) -> str:
    replaced = [each for each in map(draft.get, heard.guesses) if each and each.state in versions.LIVE]
    record.about = heard.subject if replaced or not heard.guesses else ""
    if (
        heard.statement.intent is Intent.FIX
        and heard.statement.signals_change
        and previous
        and not record.HasField("fact")
    ):
        replaced, record.about = [previous], previous.about or without_value(previous.text, previous.fact.value)
        record.ClearField("follows")
    if replaced:
        versions.join(draft, record, replaced)
    return versions.add(draft, record)


def write(draft: Draft, request: pb.WriteRequest, *, doubtful: bool) -> None:
    record = new_record(
        request.text, request.fact if request.HasField("fact") else fact_in(request.text), request.origin
    )
    if doubtful:
        record.state = pb.RECORD_STATE_QUARANTINED
    spoken = (each for each in _same_turn(draft, request.origin) if each.message and _is_same_fact(each, record))
    if not doubtful and (twin := next(spoken, None)):
        _absorb(draft, twin, twin, record)
    else:
        versions.add(draft, record)


def correct(draft: Draft, request: pb.CorrectRequest, time: datetime) -> None:
    target = request.target
    found = find(draft, target) if target.id or target.attribute else list(filter(None, [draft.latest()]))
    require(found or target.attribute or request.text, "There is nothing to correct.", "Give `target.attribute` too.")
    active = [each for each in found if each.state == pb.RECORD_STATE_ACTIVE]
    require(len(active) <= 1, f"{target.attribute} has {len(active)} values.", "Give the `target.id` of one of them.")
    old = (active or found or [pb.Record()])[-1]
    chain = versions.versions(draft, old.chain)
    draft.effects.became_write = not chain or chain[-1].state != pb.RECORD_STATE_ACTIVE
    attribute = old.fact.attribute or target.attribute
    fact = fact_in(request.text)
    if request.value and attribute:
        fact = pb.Fact(
            entity=old.fact.entity or target.entity, attribute=attribute, value=request.value, many=old.fact.many
        )
    # A correction is the last word, even on a statement that was dated in the future.
    origin = pb.Origin(speaker=old.origin.speaker or target.speaker)
    origin.said_at.FromNanoseconds(
        max([int(time.timestamp() * 1e6) * 1000, *(version_order(each)[0] for each in chain)])
    )
    record = new_record(request.text or ("" if fact else request.value), fact, origin)
    record.chain = old.chain if chain else record.chain
    versions.add(draft, record)


def retract(draft: Draft, target: pb.Target, time: datetime) -> None:
    for chain in dict.fromkeys(each.chain for each in find_some(draft, target)):
        last = (versions.versions(draft, chain) or draft.tagged(("chain", chain)))[-1]
        draft.effects.retracted.append(last.id)
        versions.retract(draft, last, time)


def approve(draft: Draft, record_id: str) -> None:
    [record] = find_some(draft, pb.Target(id=record_id))
    if versions.part(draft, record):
        draft.effects.written.append(record.id)
        return
    together = [each for each in draft if each.erase_at == record.erase_at] if record.HasField("erase_at") else [record]
    for each in together:
        if each.state in versions.LIVE:
            draft.effects.repeated.append(each.id)
            continue
        each.state = pb.RECORD_STATE_ACTIVE
        each.ClearField("retracted_at")
        each.ClearField("erase_at")
        versions.place(draft, each)
        draft.effects.written.append(each.id)


def undo(draft: Draft, change: pb.Effects) -> None:
    for record in filter(None, map(draft.get, change.superseded)):
        versions.part(draft, record)
    forgetting.erase(draft, filter(None, map(draft.get, {*change.written, *change.quarantined})))
    for record_id in (*change.hidden, *change.retracted):
        if (gone := draft.get(record_id)) and gone.state == pb.RECORD_STATE_RETRACTED:
            approve(draft, record_id)


def forget(draft: Draft, request: pb.ForgetRequest, guesses: list[str], hiding: forgetting.Hiding) -> None:
    if request.hidden:
        forgetting.erase_hidden(draft)
        return
    clear = find(draft, pb.Target(id=request.id)) if request.id else forgetting.about(draft, request.topic, None)
    forgetting.erase(draft, forgetting.with_related(draft, clear))
    forgetting.hide(draft, forgetting.guessed(draft, guesses, clear), hiding)  # a guess never erases at once


def restore(draft: Draft, records: Iterable[pb.Record]) -> None:
    for record in records:
        if draft.get(record.id):
            draft.effects.repeated.append(record.id)
        else:
            versions.place(draft, record)
            draft.effects.written.append(record.id)


def _same_turn(draft: Draft, origin: pb.Origin) -> list[pb.Record]:
    if origin.source_id:
        found = draft.tagged(("turn", origin.source_id))
    elif (latest := draft.latest()) and latest.message:
        age = origin.said_at.ToDatetime(UTC) - latest.origin.said_at.ToDatetime(UTC)
        found = draft.tagged(("message", latest.message)) if abs(age) < TURN_LENGTH else []
    else:
        found = []
    return [each for each in found if each.state == pb.RECORD_STATE_ACTIVE and each.origin.speaker == origin.speaker]


def _is_same_fact(spoken: pb.Record, written: pb.Record) -> bool:
    if not written.HasField("fact"):
        return folded(spoken.text) == folded(written.text)
    if not spoken.HasField("fact"):
        return mentions(spoken.text, written.fact.value)
    # One value can belong to two facts, as when the editor and the terminal are both Emacs.
    related = set(terms_of(spoken.text)) & set(terms_of(written.fact.attribute.replace("_", " ")))
    same_value = folded(spoken.fact.value) == folded(written.fact.value)
    return same_value and bool(related) and entity_key(spoken.fact.entity) == entity_key(written.fact.entity)


def _absorb(draft: Draft, kept: pb.Record, spoken: pb.Record, written: pb.Record) -> str:
    """`kept` is whichever was stored first. It takes the user's words, and the attribute's names from both."""
    names = [each.fact.attribute for each in (written, spoken) if each.HasField("fact")] + list(kept.aliases)
    kept.text, kept.message = spoken.text, spoken.message
    if written.HasField("fact"):
        kept.fact.CopyFrom(written.fact)
        kept.aliases[:] = sorted({attribute_key(name) for name in names} - {attribute_key(kept.fact.attribute)})
    versions.place(draft, kept)
    draft.effects.repeated.append(kept.id)
    return kept.id
