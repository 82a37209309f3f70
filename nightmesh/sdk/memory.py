"""The client of MemoryService. A record is named by `id`, or by `attribute` and, if need be, `entity` and `speaker`."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from nightmesh.core.times import timestamp
from nightmesh.sdk.transport import Transport
from nightmesh.v1 import memory_pb2 as pb
from nightmesh.v1.memory_pb2_grpc import MemoryServiceStub

# At the most that a record may hold, a batch still fits in one request.
IMPORT_BATCH = 200
# A batch of messages is a few seconds' work, so that progress shows and other users' calls are not held up.
BATCH_MESSAGES = 200
BATCH_CHARACTERS = 20_000
KINDS = ("unspecified", "preference", "instruction", "remark", "quoted")
STATES = ("active", "superseded", "retracted", "quarantined")


class MemoryClient:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._call = transport.call
        self._stub = MemoryServiceStub(transport.channel)

    def observe(
        self, user: str, text: str, *, as_facts: bool = False, request_id: str = "", **origin: Any
    ) -> pb.Effects:
        """`origin` may hold `session`, `speaker`, `source_id` and `said_at`.

        With `as_facts`, every statement is kept as a fact, and none is taken for a request to forget.
        """
        request = pb.ObserveRequest(
            request_id=request_id, user=user, text=text, origin=_origin(**origin), as_facts=as_facts
        )
        return self._call(self._stub.Observe, request).effects

    def observe_many(
        self,
        user: str,
        messages: Iterable[pb.ObserveBatchRequest.Message],
        *,
        as_facts: bool = False,
        on_progress: Callable[[int], None] | None = None,
    ) -> pb.Effects:
        """For an import, oldest first. `on_progress` is given the number of messages in each batch that is stored."""
        effects = pb.Effects()
        for batch in _batches(messages):
            request = pb.ObserveBatchRequest(user=user, messages=batch, as_facts=as_facts)
            effects.MergeFrom(self._call(self._stub.ObserveBatch, request).effects)
            if on_progress:
                on_progress(len(batch))
        return effects

    def write(
        self,
        user: str,
        text: str = "",
        *,
        attribute: str = "",
        value: str = "",
        entity: str = "",
        many: bool = False,
        confidence: float | None = None,
        request_id: str = "",
        **origin: Any,
    ) -> pb.Effects:
        fact = pb.Fact(entity=entity, attribute=attribute, value=value, many=many)
        request = pb.WriteRequest(
            request_id=request_id, user=user, text=text, fact=fact, origin=_origin(**origin), confidence=confidence
        )
        return self._call(self._stub.Write, request).effects

    def correct(self, user: str, value: str = "", *, text: str = "", request_id: str = "", **target: str) -> pb.Effects:
        request = pb.CorrectRequest(
            request_id=request_id, user=user, target=pb.Target(**target), value=value, text=text
        )
        return self._call(self._stub.Correct, request).effects

    def retract(self, user: str, **target: str) -> pb.Effects:
        return self._call(self._stub.Retract, pb.RetractRequest(user=user, target=pb.Target(**target))).effects

    def approve(self, user: str, id: str) -> pb.Effects:
        return self._call(self._stub.Approve, pb.ApproveRequest(user=user, id=id)).effects

    def undo(self, user: str, change: pb.Effects) -> pb.Effects:
        return self._call(self._stub.Undo, pb.UndoRequest(user=user, effects=change)).effects

    def forget(self, user: str, topic: str = "", *, id: str = "", hidden: bool = False) -> pb.Effects:
        return self._call(self._stub.Forget, _forget_request(user, topic, id, hidden)).effects

    def preview_forget(self, user: str, topic: str = "", *, id: str = "", hidden: bool = False) -> pb.ForgetResponse:
        """What `forget` would erase and hide, with those records. It changes nothing."""
        request = _forget_request(user, topic, id, hidden)
        request.preview = True
        return self._call(self._stub.Forget, request)

    def reset(self, user: str) -> int:
        """Returns how many records were erased."""
        return self._call(self._stub.Reset, pb.ResetRequest(user=user)).erased_records

    def erase_user(self, user: str) -> int:
        """Returns how many records were erased."""
        return self._call(self._stub.EraseUser, pb.EraseUserRequest(user=user)).erased_records

    def probe(self, user: str, query: str, limit: int = 0, *, as_of: datetime | None = None) -> pb.ProbeResponse:
        """With no limit, it gives up to 3 records, or 20 for a question that asks for a list."""
        return self._call(
            self._stub.Probe, pb.ProbeRequest(user=user, query=query, limit=limit, as_of=timestamp(as_of))
        )

    def search(self, user: str, query: str, limit: int = 10, *, as_of: datetime | None = None) -> pb.SearchResponse:
        return self._call(
            self._stub.Search, pb.SearchRequest(user=user, query=query, limit=limit, as_of=timestamp(as_of))
        )

    def get(self, user: str, **target: str) -> pb.Record:
        return self._call(self._stub.GetRecord, pb.GetRecordRequest(user=user, target=pb.Target(**target))).record

    def records(
        self, user: str, states: Iterable[str] = (), *, kinds: Iterable[str] = (), as_of: datetime | None = None
    ) -> Iterator[pb.Record]:
        """`states` are words such as `active` and `quarantined`, and `kinds` such as `preference` and `remark`."""
        names = [pb.RecordState.Value(f"RECORD_STATE_{state.upper()}") for state in states]
        kind_names = [pb.RecordKind.Value(f"RECORD_KIND_{kind.upper()}") for kind in kinds]
        request = pb.ListRecordsRequest(
            user=user, states=names, kinds=kind_names, as_of=timestamp(as_of), page_size=1000
        )
        return self._transport.pages(self._stub.ListRecords, request, lambda page: page.records)

    def history(self, user: str, **target: str) -> Iterator[pb.Record]:
        request = pb.ListHistoryRequest(user=user, target=pb.Target(**target))
        return self._transport.pages(self._stub.ListHistory, request, lambda page: page.records)

    def trace(self, user: str) -> pb.GetTraceResponse:
        return self._call(self._stub.GetTrace, pb.GetTraceRequest(user=user))

    def changes(self, user: str, after_revision: int = 0, *, follow: bool = False) -> Iterator[pb.WatchChangesResponse]:
        request = pb.WatchChangesRequest(user=user, after_revision=after_revision, follow=follow)
        return self._transport.stream(self._stub.WatchChanges, request)

    def export(self, user: str) -> pb.ExportResponse:
        """Every page, in one message."""
        whole = pb.ExportResponse()
        for page in self._transport.pages(
            self._stub.Export, pb.ExportRequest(user=user, page_size=1000), lambda page: [page]
        ):
            whole.MergeFrom(page)
        whole.ClearField("next_page_token")
        return whole

    def import_(self, user: str, exported: pb.ExportResponse) -> pb.Effects:
        effects = pb.Effects()
        for start in range(0, len(exported.records) or 1, IMPORT_BATCH):
            batch = exported.records[start : start + IMPORT_BATCH]
            request = pb.ImportRequest(user=user, format_version=exported.format_version, records=batch)
            effects.MergeFrom(self._call(self._stub.Import, request).effects)
        return effects

    def audit(self, user: str) -> pb.AuditResponse:
        return self._call(self._stub.Audit, pb.AuditRequest(user=user))

    def state(self, user: str = "") -> pb.GetStateResponse:
        return self._call(self._stub.GetState, pb.GetStateRequest(user=user))

    def configure(self, **values: object) -> dict[str, str]:
        """Returns all of the settings."""
        request = pb.UpdateConfigRequest(values={name: str(value) for name, value in values.items()})
        return dict(self._call(self._stub.UpdateConfig, request).config)


def batch_message(text: str, *, about: str = "", **origin: Any) -> pb.ObserveBatchRequest.Message:
    """One message for `observe_many`. `origin` is as for `observe`."""
    return pb.ObserveBatchRequest.Message(text=text, about=about, origin=_origin(**origin))


def _batches(messages: Iterable[pb.ObserveBatchRequest.Message]) -> Iterator[list[pb.ObserveBatchRequest.Message]]:
    batch: list[pb.ObserveBatchRequest.Message] = []
    characters = 0
    for message in messages:
        if batch and (len(batch) == BATCH_MESSAGES or characters + len(message.text) > BATCH_CHARACTERS):
            yield batch
            batch = []
            characters = 0
        batch.append(message)
        characters += len(message.text)
    if batch:
        yield batch


def _forget_request(user: str, topic: str, record_id: str, hidden: bool) -> pb.ForgetRequest:
    if record_id:
        return pb.ForgetRequest(user=user, id=record_id)
    return pb.ForgetRequest(user=user, topic=topic) if topic else pb.ForgetRequest(user=user, hidden=hidden)


def _origin(session: str = "", speaker: str = "", source_id: str = "", said_at: datetime | None = None) -> pb.Origin:
    local = said_at if said_at and said_at.tzinfo else (said_at or datetime.now()).astimezone()
    minutes = (local.utcoffset() or timedelta()) // timedelta(minutes=1)
    return pb.Origin(
        session=session, speaker=speaker, source_id=source_id, said_at=timestamp(said_at), utc_offset_minutes=minutes
    )
