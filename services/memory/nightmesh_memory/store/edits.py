"""Changes that name their records outright: retracting, approving, undoing and importing."""

from collections.abc import Iterable
from datetime import datetime

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store import forgetting, versions
from nightmesh_memory.store.reading import find_some
from nightmesh_memory.store.record import is_hidden
from nightmesh_memory.store.record_set import Draft


def retract(draft: Draft, target: pb.Target, time: datetime) -> None:
    for chain in dict.fromkeys(record.chain for record in find_some(draft, target)):
        last = (versions.versions(draft, chain) or draft.tagged(("chain", chain)))[-1]
        draft.effects.retracted.append(last.id)
        versions.retract(draft, last, time)


def approve(draft: Draft, record_id: str) -> None:
    [record] = find_some(draft, pb.Target(id=record_id))
    if is_hidden(record):
        hidden_with_it = [other.id for other in draft if other.hiding.request == record.hiding.request]
        _unhide_all(draft, hidden_with_it)
    elif record.state not in versions.LIVE:
        record.was_quarantined = False
        versions.reinstate(draft, record)
        _note_restored(draft, record.id)
    elif replacers := draft.tagged(("may_replace", record.id)):
        for replacer in replacers:
            replacer.may_replace.remove(record.id)
            replacer.ClearField("about")
            draft.put(replacer)
        _note_restored(draft, record.id)
    else:
        draft.effects.repeated.append(record.id)


def undo(draft: Draft, change: pb.Effects) -> None:
    created = {*change.written, *change.quarantined, *change.remarks} - set(change.restored)
    forgetting.erase(draft, draft.get_all(created))
    _unhide_all(draft, change.hidden)
    for record in draft.get_all(change.retracted):
        if record.state == pb.RECORD_STATE_RETRACTED and not is_hidden(record):
            versions.reinstate(draft, record)
            _note_restored(draft, record.id)


def import_records(draft: Draft, records: Iterable[pb.Record]) -> None:
    for record in records:
        if draft.get(record.id):
            draft.effects.repeated.append(record.id)
        else:
            versions.place(draft, record)
            draft.effects.written.append(record.id)


def _unhide_all(draft: Draft, record_ids: Iterable[str]) -> None:
    superseded_before = len(draft.effects.superseded)
    # One at a time, since putting one version back changes the others.
    for record in map(draft.get, record_ids):
        if record and is_hidden(record):
            forgetting.unhide(draft, record)
            _note_restored(draft, record.id)
    del draft.effects.superseded[superseded_before:]


def _note_restored(draft: Draft, record_id: str) -> None:
    draft.effects.written.append(record_id)
    draft.effects.restored.append(record_id)
