"""An explicit correction, which changes a record's value and keeps the rest of the fact."""

from datetime import datetime

from nightmesh.core.errors import require
from nightmesh.core.terms import terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.records import new_record
from nightmesh_memory.language.statements import without_value
from nightmesh_memory.language.structure import fact_in
from nightmesh_memory.language.values import shape_of, with_new_value
from nightmesh_memory.models.judge import Judge
from nightmesh_memory.models.labels import Part
from nightmesh_memory.store import versions
from nightmesh_memory.store.reading import find
from nightmesh_memory.store.record import is_active, is_aside, version_order
from nightmesh_memory.store.record_set import Draft

SURE_SPAN = 0.9


def correct(draft: Draft, request: pb.CorrectRequest, time: datetime, judge: Judge) -> None:
    target = request.target
    old = _corrected(draft, request)
    chain = versions.versions(draft, old.chain)
    draft.effects.became_write = not chain or not is_active(chain[-1])
    origin = pb.Origin(speaker=old.origin.speaker or target.speaker)
    origin.said_at.FromDatetime(time)
    # A correction is the last word, even on a statement that was dated in the future.
    latest = max([origin.said_at.ToNanoseconds(), *(version_order(version)[0] for version in chain)])
    origin.said_at.FromNanoseconds(latest)

    attribute = old.fact.attribute or target.attribute
    if request.value and attribute:
        value = with_new_value(old.fact.value, request.value) or request.value
        fact = pb.Fact(entity=old.fact.entity or target.entity, attribute=attribute, value=value, many=old.fact.many)
        record = new_record(request.text, fact, origin)
    elif request.text:
        record = new_record(request.text, fact_in(request.text), origin)
    else:
        text, about = _reworded(old, request.value, judge)
        record = new_record(text, None, origin)
        record.about = about
    if not request.text:
        _keep_dates(record, old, request.value)
    if not is_aside(old):
        record.kind = old.kind
    record.may_replace.extend(old.may_replace)
    if chain:
        record.chain = old.chain
    versions.add(draft, record)


def _corrected(draft: Draft, request: pb.CorrectRequest) -> pb.Record:
    """An empty record if there is none."""
    target = request.target
    found = find(draft, target) if target.id or target.attribute else list(filter(None, [draft.latest_fact()]))
    require(found or target.attribute or request.text, "There is nothing to correct.", "Give `target.attribute` too.")
    active = list(filter(is_active, found))
    require(len(active) <= 1, f"{target.attribute} has {len(active)} values.", "Give the `target.id` of one of them.")
    return (active or found or [pb.Record()])[-1]


def _reworded(old: pb.Record, value: str, judge: Judge) -> tuple[str, str]:
    """The new text of a record that has no structure, and what that text is about."""
    if text := with_new_value(old.text, value):
        return text, old.about
    old_terms = set(terms_of(old.text))
    if 2 * len(old_terms.intersection(terms_of(value))) > len(old_terms):  # the value is the whole sentence again
        return value, old.about
    if old.about and not old.follows:
        return value, old.about
    spans = [span for span in judge.read([old.text])[0].spans if span.part is Part.VALUE]
    if len(spans) == 1 and spans[0].chance >= SURE_SPAN:
        old_value = old.text[spans[0].start : spans[0].end].strip()
        if old_value and shape_of(old_value) == shape_of(value) != "number":
            return without_value(old.text, old_value).replace("…", value), old.about
    # It is unclear which words the value replaces, so none are dropped.
    return value, old.text


def _keep_dates(record: pb.Record, old: pb.Record, value: str) -> None:
    """ "Next Tuesday" still means the day that it meant when it was first said."""
    resolved = {date.phrase: date.date for date in old.dates if date.phrase not in value}
    for date in record.dates:
        date.date = resolved.get(date.phrase, date.date)
    record.dates.extend(date for date in old.dates if date.phrase in record.about and date.phrase not in record.text)
