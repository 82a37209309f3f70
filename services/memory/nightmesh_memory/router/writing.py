"""Storing what a message says, and what the API writes. Whichever it is, a fact ends up in one record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, timedelta

from nightmesh.core.terms import folded, mentions, terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.records import new_record
from nightmesh_memory.language.rendering import borrows_subject
from nightmesh_memory.language.statements import PERSONAL_PRONOUN, Statement, antecedent, without_value
from nightmesh_memory.language.structure import IMPLIED, fact_in
from nightmesh_memory.language.topics import matches_of
from nightmesh_memory.models.labels import Intent
from nightmesh_memory.router.forget_targets import Targets
from nightmesh_memory.router.linking import ClassifiedStatement
from nightmesh_memory.store import forgetting, versions
from nightmesh_memory.store.keys import attribute_key, attribute_tag, entity_key, has_many_values
from nightmesh_memory.store.reading import find
from nightmesh_memory.store.record import is_active, is_aside, new_id, version_order
from nightmesh_memory.store.record_set import Draft

# With no `source_id` to go by, a write this soon after a message belongs to its turn.
TURN_LENGTH = timedelta(minutes=10)
CUE_CHARACTERS = 300

# Whether a statement supersedes the record that has the same entity and attribute.
StructureCheck = Callable[[Statement, pb.Record], bool]


@dataclass(frozen=True)
class Message:
    statements: Sequence[ClassifiedStatement]
    origin: pb.Origin
    targets: Mapping[str, Targets] = field(default_factory=dict)  # by the text of each request to forget
    is_imported: bool = False


def observe(draft: Draft, message: Message, hiding: forgetting.HideRequest, supersedes: StructureCheck) -> None:
    origin = message.origin
    message_id = new_id()
    written_this_turn = (
        [record for record in _same_turn(draft, origin) if not record.message] if origin.source_id else []
    )
    asked = draft.prompt
    is_reply = asked.origin.session == origin.session and asked.origin.speaker != origin.speaker
    # What stands beside a request to forget tends to repeat the secret.
    keeps_asides = not any(classified.statement.intent is Intent.FORGET for classified in message.statements)
    previous: pb.Record | None = None
    for classified in message.statements:
        statement = classified.statement
        if statement.intent is Intent.FORGET:
            _hide(draft, statement, message, hiding)
            continue
        if not (statement.asserts or (statement.kind and keeps_asides)):
            continue
        record = new_record(statement.text, statement.fact, origin)
        record.message = message_id
        record.kind = statement.kind
        if is_reply:
            record.replies_to = asked.message
        record.cue = statement.intro or (asked.text if is_reply else "")
        if is_aside(record):
            versions.add(draft, record)
            continue
        if statement.is_doubtful:
            record.state = pb.RECORD_STATE_QUARANTINED
        if twin := next((other for other in written_this_turn if _is_same_fact(record, other)), None):
            previous = draft.get(_absorb(draft, twin, record, twin))
        else:
            _point_back(draft, record, statement, previous)
            _link(draft, record, classified, previous, supersedes)
            previous = draft.get(versions.add(draft, record))
        if previous and statement.is_withdrawn:
            forgetting.hide(draft, [previous], hiding, is_certain=False)
    questions = " ".join(found.statement.text for found in message.statements if found.statement.is_question)
    prompt = pb.Record(text=questions[-CUE_CHARACTERS:], origin=origin, message=message_id)
    draft.prompt = prompt if origin.speaker else pb.Record()


def forget(draft: Draft, request: pb.ForgetRequest, targets: Targets, hiding: forgetting.HideRequest) -> None:
    if request.hidden:
        forgetting.erase_hidden(draft)
        return
    clear = draft.get_all(targets.named + targets.about)
    guessed = list(targets.guessed)
    if request.id:
        clear = find(draft, pb.Target(id=request.id))
        # "Make that Thursday" means nothing without the record that it corrects.
        linked = draft.tagged(("may_replace", request.id))
        guessed = [newer.id for newer in linked if any(borrows_subject(newer, older) for older in clear)]
    spared = _spared_clauses(draft, targets)
    forgetting.erase(draft, forgetting.with_related(draft, clear))
    forgetting.hide(draft, draft.get_all(guessed), hiding, is_certain=False)
    for record in spared:
        versions.add(draft, record)


def _hide(draft: Draft, request: Statement, message: Message, hiding: forgetting.HideRequest) -> None:
    origin = message.origin
    targets = message.targets.get(request.text, Targets())
    # Targets were found before this change, so what it has stored since then is looked at too.
    fresh = matches_of((record for record in draft.changed if record.origin.speaker == origin.speaker), request.topic)
    named = draft.get_all(targets.named) + fresh.named
    if message.is_imported:
        earlier = [record for record in named if _predates(draft, record, origin)]
        forgetting.hide(draft, earlier, hiding, is_certain=False)
        return
    spared = _spared_clauses(draft, targets)
    forgetting.hide(draft, named, hiding, is_certain=True)
    forgetting.hide(draft, draft.get_all(targets.about + targets.guessed) + fresh.worded, hiding, is_certain=False)
    for record in spared:
        versions.add(draft, record)


def _spared_clauses(draft: Draft, targets: Targets) -> list[pb.Record]:
    """A record of its own for each fact that only shared a sentence with what is to be forgotten."""
    wholes = [(draft.get(record_id), clause) for record_id, clause in targets.spared]
    return [new_record(clause, fact_in(clause), whole.origin) for whole, clause in wholes if whole and is_active(whole)]


def _predates(draft: Draft, record: pb.Record, request: pb.Origin) -> bool:
    """An old request to forget does not cover a fact that has been stated since, or someone else's."""
    last_said = max(version_order(version)[0] for version in forgetting.with_related(draft, [record]))
    return record.origin.speaker == request.speaker and last_said <= request.said_at.ToNanoseconds()


def _point_back(draft: Draft, record: pb.Record, statement: Statement, previous: pb.Record | None) -> None:
    if previous and statement.points_back:
        record.follows = previous.id
    if PERSONAL_PRONOUN.match(statement.text):
        earlier = previous or draft.latest_fact() or pb.Record()
        if (earlier.origin.session, earlier.origin.speaker) == (record.origin.session, record.origin.speaker):
            record.about = antecedent(statement.text, f"{earlier.text} {earlier.about}")


def _link(
    draft: Draft,
    record: pb.Record,
    classified: ClassifiedStatement,
    previous: pb.Record | None,
    supersedes: StructureCheck,
) -> None:
    statement = classified.statement
    older = [other for other in draft.get_all(classified.record_ids) if is_active(other)]
    if older or not classified.record_ids:
        record.about = record.about or classified.subject
    if previous and statement.intent is Intent.FIX and statement.signals_change and not record.HasField("fact"):
        older = [previous]
        record.about = previous.about or without_value(previous.text, previous.fact.value)
        record.ClearField("follows")
    holder = _holder_of(draft, record)
    if holder and is_active(record) and not supersedes(statement, holder):
        if record.fact.attribute in IMPLIED and statement.signals_change:  # "I moved to York" says where one lives
            record.about = without_value(holder.text, holder.fact.value)
        record.ClearField("fact")
        older.append(holder)
    record.may_replace.extend(dict.fromkeys(other.id for other in older))
    draft.effects.linked.extend(record.may_replace)


def _holder_of(draft: Draft, record: pb.Record) -> pb.Record | None:
    """The record that this one's structure would supersede."""
    fact = record.fact
    if not record.HasField("fact") or has_many_values(fact):
        return None
    named = draft.tagged(attribute_tag(record.origin.speaker, fact.entity, fact.attribute))
    others = [other for other in named if is_active(other) and folded(other.fact.value) != folded(fact.value)]
    return others[-1] if others else None


def write(draft: Draft, request: pb.WriteRequest, *, doubtful: bool) -> None:
    record = new_record(
        request.text, request.fact if request.HasField("fact") else fact_in(request.text), request.origin
    )
    if doubtful:
        record.state = pb.RECORD_STATE_QUARANTINED
    spoken = (other for other in _same_turn(draft, request.origin) if other.message and _is_same_fact(other, record))
    if not doubtful and (twin := next(spoken, None)):
        _absorb(draft, twin, twin, record)
    else:
        versions.add(draft, record)


def _same_turn(draft: Draft, origin: pb.Origin) -> list[pb.Record]:
    if origin.source_id:
        found = draft.tagged(("turn", origin.source_id))
    elif (latest := draft.latest_fact()) and latest.message:
        age = origin.said_at.ToDatetime(UTC) - latest.origin.said_at.ToDatetime(UTC)
        found = draft.tagged(("message", latest.message)) if abs(age) < TURN_LENGTH else []
    else:
        found = []
    return [
        other for other in found if is_active(other) and not is_aside(other) and other.origin.speaker == origin.speaker
    ]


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
    names = [other.fact.attribute for other in (written, spoken) if other.HasField("fact")] + list(kept.aliases)
    kept.text = spoken.text
    kept.message = spoken.message
    kept.kind = spoken.kind
    if written.HasField("fact"):
        kept.fact.CopyFrom(written.fact)
        kept.aliases[:] = sorted({attribute_key(name) for name in names} - {attribute_key(kept.fact.attribute)})
    versions.place(draft, kept)
    draft.effects.repeated.append(kept.id)
    return kept.id
