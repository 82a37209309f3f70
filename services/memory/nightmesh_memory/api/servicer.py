"""MemoryService: checks the mode and the request, and hands each call to the rule that does its work."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from prometheus_client import Counter as Metric

from nightmesh.core.errors import require, require_text
from nightmesh.core.plain import enum_word
from nightmesh.core.wire import MAX_NAME_CHARACTERS, MAX_TEXT_CHARACTERS
from nightmesh.server import Context
from nightmesh.server.background import to_completion
from nightmesh.server.paging import page_of
from nightmesh.server.telemetry import from_zero
from nightmesh.storage.store import FORMAT_VERSION, Store, opaque
from nightmesh.v1 import memory_pb2 as pb
from nightmesh.v1.memory_pb2_grpc import MemoryServiceServicer
from nightmesh_memory.api import feed, validation
from nightmesh_memory.config import PARTS, Config, read_config, update_config
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.retrieval.cache import UserMemoryCache, space_of
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.router import correcting, writing
from nightmesh_memory.router.linking import clearly_replaces
from nightmesh_memory.router.refiner import Refiner
from nightmesh_memory.router.router import Router
from nightmesh_memory.store import edits, forgetting, reading
from nightmesh_memory.store.record import now
from nightmesh_memory.store.record_set import Draft

Result = TypeVar("Result")

MAX_RETURNED_RECORDS = 256
COUNTED_EFFECTS = ("written", "superseded", "repeated", "quarantined", "retracted", "hidden", "erased")
EFFECTS = from_zero(Metric("nightmesh_memory_records", "Records, by what happened.", ["effect"]), COUNTED_EFFECTS)


class MemoryServicer(MemoryServiceServicer):
    def __init__(self, store: Store, cache: UserMemoryCache, models: Models, refiner: Refiner) -> None:
        self._store = store
        self._cache = cache
        self._models = models
        self._router = Router(cache, models)
        self._refiner = refiner

    async def Observe(self, request: pb.ObserveRequest, context: Context) -> pb.ObserveResponse:
        config = await self._admit(request)
        require_text("text", request.text, MAX_TEXT_CHARACTERS)
        validation.complete_origin(request.origin)
        message = await self._router.read_message(request, config)
        effects = await self._change(request, partial(self._observe, [message], config))
        if config.refine:
            self._refiner.offer(space_of(request.user), list(effects.written))
        response = pb.ObserveResponse(effects=effects)
        ids = [*effects.hidden, *effects.written, *effects.repeated, *effects.quarantined, *effects.remarks]
        if request.with_records and ids:
            async with self._cache.open(space_of(request.user)) as memory:
                response.records.extend(filter(None, map(memory.records.get, ids[:MAX_RETURNED_RECORDS])))
        return response

    async def ObserveBatch(self, request: pb.ObserveBatchRequest, context: Context) -> pb.ObserveBatchResponse:
        config = await self._admit(request)
        validation.check_batch(request)
        messages = await self._router.read_batch(request, config)
        return pb.ObserveBatchResponse(effects=await self._change(request, partial(self._observe, messages, config)))

    async def Write(self, request: pb.WriteRequest, context: Context) -> pb.WriteResponse:
        config = await self._admit(request)
        validation.check_content(request)
        require(0 <= request.confidence <= 1, "`confidence` is out of range.", "Give 0 to 1.")
        doubtful = request.HasField("confidence") and request.confidence < config.quarantine_below
        return pb.WriteResponse(
            effects=await self._change(request, lambda draft: writing.write(draft, request, doubtful=doubtful))
        )

    async def Correct(self, request: pb.CorrectRequest, context: Context) -> pb.CorrectResponse:
        await self._admit(request)
        validation.check_correction(request)
        return pb.CorrectResponse(
            effects=await self._change(
                request, lambda draft: correcting.correct(draft, request, now(), self._models.judge)
            )
        )

    async def Retract(self, request: pb.RetractRequest, context: Context) -> pb.RetractResponse:
        await self._admit(request)
        return pb.RetractResponse(
            effects=await self._change(request, lambda draft: edits.retract(draft, request.target, now()))
        )

    async def Approve(self, request: pb.ApproveRequest, context: Context) -> pb.ApproveResponse:
        await self._admit(request)
        return pb.ApproveResponse(effects=await self._change(request, lambda draft: edits.approve(draft, request.id)))

    async def Undo(self, request: pb.UndoRequest, context: Context) -> pb.UndoResponse:
        await self._admit(request)
        effects = await self._change(request, lambda draft: edits.undo(draft, request.effects))
        await self._store.scrub()
        return pb.UndoResponse(effects=effects)

    async def Forget(self, request: pb.ForgetRequest, context: Context) -> pb.ForgetResponse:
        config = await self._admit(request)
        validation.check_forgetting(request)
        targets = await self._router.forget_targets(request.user, request.topic, config)
        edit = partial(writing.forget, request=request, targets=targets, hiding=_hiding(config))
        if request.preview:
            validation.check_mode("ListRecords", config)  # it shows records
            return await self._read(request, lambda memory: _preview(memory, edit))
        effects = await self._change(request, edit)
        await self._store.scrub()
        return pb.ForgetResponse(effects=effects)

    async def Reset(self, request: pb.ResetRequest, context: Context) -> pb.ResetResponse:
        return pb.ResetResponse(erased_records=await self._erase_all(request, mark=False))

    async def EraseUser(self, request: pb.EraseUserRequest, context: Context) -> pb.EraseUserResponse:
        return pb.EraseUserResponse(erased_records=await self._erase_all(request, mark=True))

    async def Probe(self, request: pb.ProbeRequest, context: Context) -> pb.ProbeResponse:
        config = await self._admit(request)
        validation.check_query(request)
        return await self._router.probe(request, config)

    async def Search(self, request: pb.SearchRequest, context: Context) -> pb.SearchResponse:
        config = await self._admit(request)
        validation.check_query(request)
        request.limit = request.limit or 10
        return pb.SearchResponse(evidence=await self._router.search(request, config))

    async def GetRecord(self, request: pb.GetRecordRequest, context: Context) -> pb.GetRecordResponse:
        return await self._read(request, lambda memory: reading.get(memory.records, request))

    async def ListRecords(self, request: pb.ListRecordsRequest, context: Context) -> pb.ListRecordsResponse:
        return await self._read(
            request, lambda memory: reading.list_records(memory.records, request, validation.as_of(request))
        )

    async def ListHistory(self, request: pb.ListHistoryRequest, context: Context) -> pb.ListHistoryResponse:
        return await self._read(request, lambda memory: reading.history(memory.records, request))

    async def GetTrace(self, request: pb.GetTraceRequest, context: Context) -> pb.GetTraceResponse:
        return await self._read(request, lambda memory: pb.GetTraceResponse(decisions=list(memory.decisions)))

    async def WatchChanges(
        self, request: pb.WatchChangesRequest, context: Context
    ) -> AsyncIterator[pb.WatchChangesResponse]:
        await self._admit(request)
        async for batch in feed.watch(self._store, space_of(request.user), request):
            yield batch

    async def Export(self, request: pb.ExportRequest, context: Context) -> pb.ExportResponse:
        page, token = await self._read(
            request, lambda memory: page_of(memory.records, lambda record: record.id, request)
        )
        return pb.ExportResponse(format_version=FORMAT_VERSION, records=page, next_page_token=token)

    async def Import(self, request: pb.ImportRequest, context: Context) -> pb.ImportResponse:
        await self._admit(request)
        validation.check_import(request)
        return pb.ImportResponse(
            effects=await self._change(
                request, lambda draft: edits.import_records(draft, request.records), importing=True
            )
        )

    async def Audit(self, request: pb.AuditRequest, context: Context) -> pb.AuditResponse:
        await self._admit(request)
        async with self._cache.open(space := space_of(request.user)) as memory:
            findings = await to_completion(list, memory.findings(await self._store.changes(space)))
            return pb.AuditResponse(findings=findings, records=len(memory.records))

    async def GetState(self, request: pb.GetStateRequest, context: Context) -> pb.GetStateResponse:
        config = await read_config(self._store)
        refiner = self._refiner
        state = pb.GetStateResponse(config=config.as_texts(), back_end=self._store.kind, format_version=FORMAT_VERSION)
        state.components.add(name="encoder", detail=self._models.encoder.name, uses=self._models.encoder.uses)
        for name, (setting, off_at) in PARTS.items():
            value = getattr(config, setting)
            uses = self._models.judge.uses[name]
            state.components.add(name=name, detail=f"{setting}={value}", uses=uses, off=value == off_at)
        state.components.add(name="refiner", off=not config.refine, uses=refiner.uses, failures=refiner.failures)
        if request.user:
            counts = await self._read(request, lambda memory: Counter(record.state for record in memory.records))
            state.records.update(
                {enum_word(pb.RecordState.DESCRIPTOR, number): count for number, count in counts.items()}
            )
        state.loaded_users = len(self._cache.loaded)
        return state

    async def UpdateConfig(self, request: pb.UpdateConfigRequest, context: Context) -> pb.UpdateConfigResponse:
        config = await update_config(self._store, request.values, _receipt_id(request))
        return pb.UpdateConfigResponse(config=config.as_texts())

    def _observe(self, messages: list[writing.Message], config: Config, draft: Draft) -> None:
        for message in messages:
            writing.observe(draft, message, _hiding(config), partial(clearly_replaces, self._models.judge))

    async def _admit(self, request: Any) -> Config:
        require_text("user", request.user, MAX_NAME_CHARACTERS)
        config = await read_config(self._store)
        validation.check_mode(request.DESCRIPTOR.name.removesuffix("Request"), config)
        return config

    async def _read(self, request: Any, read: Callable[[UserMemory], Result]) -> Result:
        await self._admit(request)
        async with self._cache.open(space_of(request.user)) as memory:
            return await to_completion(read, memory)

    async def _change(self, request: Any, edit: Callable[[Draft], None], **options: bool) -> pb.Effects:
        effects = await self._cache.change(space_of(request.user), _receipt_id(request), edit, **options)
        for name in COUNTED_EFFECTS:
            EFFECTS.labels(name).inc(len(getattr(effects, name)))
        return effects

    async def _erase_all(self, request: pb.ResetRequest | pb.EraseUserRequest, *, mark: bool) -> int:
        await self._admit(request)
        effects = await self._change(request, lambda draft: forgetting.erase(draft, draft.stored), wipe=True, mark=mark)
        await self._store.scrub()
        return len(effects.erased)


def _receipt_id(request: Any) -> str:
    return opaque(request.DESCRIPTOR.name, request.request_id) if request.request_id else ""


def _hiding(config: Config) -> forgetting.HideRequest:
    time = now()
    return forgetting.HideRequest(time, time + timedelta(seconds=config.forget_grace_seconds))


def _preview(memory: UserMemory, edit: Callable[[Draft], None]) -> pb.ForgetResponse:
    draft = Draft(memory.records)
    edit(draft)
    records = map(memory.records.get, [*draft.effects.erased, *draft.effects.hidden])
    return pb.ForgetResponse(effects=draft.effects, records=filter(None, records))
