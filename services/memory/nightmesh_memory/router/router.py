"""The router's entry: it encodes, opens the user's memory, and has the decision made off the event loop."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from prometheus_client import Counter

from nightmesh.core.errors import require
from nightmesh.core.plain import enum_word, enum_words
from nightmesh.core.terms import is_chinese
from nightmesh.core.times import timestamp
from nightmesh.server.background import to_completion
from nightmesh.server.telemetry import from_zero
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.quotations import passages_of
from nightmesh_memory.language.statements import ENGLISH_CHUNK, Statement, is_question, pieces_of, separate_questions
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.models.labels import Intent
from nightmesh_memory.retrieval.cache import UserMemoryCache, space_of
from nightmesh_memory.retrieval.ranking import Query
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.router.answering import Answerer
from nightmesh_memory.router.classify import Classifier
from nightmesh_memory.router.forget_targets import TargetFinder, Targets
from nightmesh_memory.router.linking import ClassifiedStatement, Linker
from nightmesh_memory.router.writing import Message
from nightmesh_memory.store.record import now

# A question usually stands at one end of a long message.
QUERY_PIECES_AT_EACH_END = 4
MAX_QUESTIONS = 8
MAX_FORGET_REQUESTS = 50

DECISIONS = Counter("nightmesh_memory_probes", "Probes, by why they stopped.", ["stop_reason"])
from_zero(DECISIONS, enum_words(pb.StopReason.DESCRIPTOR))


class Router:
    def __init__(self, cache: UserMemoryCache, models: Models) -> None:
        self._cache = cache
        self._models = models

    async def read_message(self, request: pb.ObserveRequest, config: Config) -> Message:
        """Each statement is judged against the store as it was before the message."""
        [statements] = await self._classify([request.text], config, as_facts=request.as_facts)
        acting = {found.text: found for found in statements if found.asserts or found.intent is Intent.FORGET}
        queries = await self._queries([_topic_of(statement) or text for text, statement in acting.items()])

        def decide(memory: UserMemory) -> Message:
            linker = Linker(memory, self._models.judge, config, request.origin)
            finder = TargetFinder(memory, self._models.judge, config, request.origin.speaker)
            linked = {}
            targets = {}
            for (text, statement), query in zip(acting.items(), queries, strict=True):
                if statement.intent is Intent.FORGET:
                    targets[text] = finder.find(text, statement.topic, query)
                elif not statement.is_withdrawn:
                    linked[text] = linker.link(statement, query)
            classified = [
                linked[found.text]
                if found.text in linked and acting[found.text] == found
                else ClassifiedStatement(found)
                for found in statements
            ]
            return Message(classified, request.origin, targets)

        if not acting:
            return Message(list(map(ClassifiedStatement, statements)), request.origin)
        async with self._cache.open(space_of(request.user)) as memory:
            return await to_completion(decide, memory)

    async def read_batch(self, request: pb.ObserveBatchRequest, config: Config) -> list[Message]:
        """With no links, which are most of the work. Probe still weighs a later change against an older answer."""
        texts = [message.text for message in request.messages]
        by_message = await self._classify(texts, config, as_facts=request.as_facts)
        requests = [found for statements in by_message for found in statements if found.intent is Intent.FORGET]
        targets = {}
        for statement in requests:
            if statement.topic:
                found = await self.forget_targets(request.user, statement.topic, config)
                targets[statement.text] = Targets(named=found.named)
        return [
            Message(
                [_under(message.about, statement) for statement in statements],
                message.origin,
                targets,
                is_imported=True,
            )
            for message, statements in zip(request.messages, by_message, strict=True)
        ]

    async def forget_targets(self, user: str, topic: str, config: Config) -> Targets:
        if not topic:
            return Targets()
        start = topic[:ENGLISH_CHUNK]
        [query] = await self._queries([start])
        request = f"忘掉{start}" if is_chinese(start) else f"Forget {start}."
        async with self._cache.open(space_of(user)) as memory:
            finder = TargetFinder(memory, self._models.judge, config, None)
            return await to_completion(finder.find, request, topic, query)

    async def search(self, request: pb.SearchRequest, config: Config) -> list[pb.Evidence]:
        queries = await self._questions(request.query)
        async with self._cache.open(space_of(request.user)) as memory:
            return await to_completion(lambda: Answerer(memory, self._models, config, request).search(queries))

    async def probe(self, request: pb.ProbeRequest, config: Config) -> pb.ProbeResponse:
        started = time.monotonic()
        response = pb.ProbeResponse(stop_reason=pb.STOP_REASON_MEMORY_DISABLED)
        if config.mode != "off":
            queries = await self._questions(request.query)
            async with self._cache.open(space_of(request.user)) as memory:
                response = await to_completion(lambda: Answerer(memory, self._models, config, request).probe(queries))
                response.revision = memory.revision
                response.elapsed.FromTimedelta(timedelta(seconds=time.monotonic() - started))
                decision = pb.GetTraceResponse.Decision(
                    query=request.query[:500], response=response, time=timestamp(now())
                )
                memory.decisions.appendleft(decision)
                if request.with_records:
                    shown = dict.fromkeys(item.record_id for item in (*response.evidence, *response.instructions))
                    response.records.extend(filter(None, map(memory.records.get, shown)))
        DECISIONS.labels(enum_word(pb.StopReason.DESCRIPTOR, response.stop_reason)).inc()
        return response

    async def _classify(self, texts: Sequence[str], config: Config, *, as_facts: bool) -> list[list[Statement]]:
        by_message = await to_completion(Classifier(self._models, config, as_facts=as_facts).statements_in, texts)
        requests = sum(statement.intent is Intent.FORGET for statements in by_message for statement in statements)
        require(requests <= MAX_FORGET_REQUESTS, "It asks to forget too many things.", "Call Reset, or send fewer.")
        return by_message

    async def _questions(self, message: str) -> list[Query]:
        """One for each separate question, and one for the rest, which may be a task that preferences bear on."""
        own = [passage.text for passage in passages_of(message) if not passage.is_quoted]
        pieces = [piece for text in own or [message] for piece in pieces_of(text)]
        questions = [question[:ENGLISH_CHUNK] for question in separate_questions(dict.fromkeys(pieces))]
        if not questions:
            return await self._queries([await self._gist(pieces)])
        texts = questions[-MAX_QUESTIONS:]
        if rest := [piece for piece in pieces if not is_question(piece)]:
            texts.append(await self._gist(rest))
        return await self._queries(texts)

    async def _gist(self, pieces: list[str]) -> str:
        """The parts that memory may bear on, while they fit one reading."""
        pieces = list(dict.fromkeys(pieces[:QUERY_PIECES_AT_EACH_END] + pieces[-QUERY_PIECES_AT_EACH_END:]))
        if len(pieces) <= 1:
            return "".join(pieces)
        readings = await to_completion(self._models.judge.read, pieces)
        intents = {piece: reading.intents for piece, reading in zip(pieces, readings, strict=True)}
        first, *others = sorted(pieces, key=lambda piece: -intents[piece][Intent.ASKS])
        kept = [first]
        for piece in others:
            if intents[piece][Intent.GENERAL] < 0.5 and len(" ".join([*kept, piece])) <= ENGLISH_CHUNK / 2:
                kept.append(piece)
        return " ".join(piece for piece in pieces if piece in kept)

    async def _queries(self, texts: list[str]) -> list[Query]:
        return list(map(Query, texts, await self._models.encoder.encode(texts)))


def _topic_of(statement: Statement) -> str:
    return statement.topic if statement.intent is Intent.FORGET else ""


def _under(heading: str, statement: Statement) -> ClassifiedStatement:
    """Under a heading, "My role is lead" may be one of several, so it gets no structure to supersede with."""
    return ClassifiedStatement(replace(statement, fact=None) if heading else statement, subject=heading)
