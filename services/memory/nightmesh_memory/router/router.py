"""The router's entry: it encodes, opens the user's memory, and has the decision made off the event loop."""

import time
from datetime import timedelta

from prometheus_client import Counter

from nightmesh.core.errors import require
from nightmesh.core.plain import enum_word, enum_words
from nightmesh.core.terms import is_chinese
from nightmesh.core.times import timestamp
from nightmesh.server.background import to_completion
from nightmesh.server.telemetry import from_zero
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.api import validation
from nightmesh_memory.config import Config
from nightmesh_memory.language.statements import ENGLISH_CHUNK, pieces_of
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.judge import Judge
from nightmesh_memory.models.labels import Intent
from nightmesh_memory.retrieval.cache import UserMemoryCache, space_of
from nightmesh_memory.retrieval.ranking import Query, Ranking
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.router.classify import statements_in
from nightmesh_memory.router.guessing import Guesser
from nightmesh_memory.router.probing import Inquiry
from nightmesh_memory.router.writing import ClassifiedStatement
from nightmesh_memory.store.record import now
from nightmesh_memory.store.versions import active_at

# A question usually stands at one end of a long message.
QUERY_PIECES_AT_EACH_END = 4
MAX_FORGET_REQUESTS = 50

DECISIONS = Counter("nightmesh_memory_probes", "Probes, by why they stopped.", ["stop_reason"])
from_zero(DECISIONS, enum_words(pb.StopReason.DESCRIPTOR))


class Router:
    def __init__(self, cache: UserMemoryCache, encoder: Encoder, judge: Judge) -> None:
        self._cache, self.encoder, self.judge = cache, encoder, judge

    async def hear(self, request: pb.ObserveRequest, config: Config) -> list[ClassifiedStatement]:
        """Each statement is judged against the store as it was before the message."""
        statements = await to_completion(statements_in, request.text, self.judge, config)
        requests = sum(each.intent is Intent.FORGET for each in statements)
        require(requests <= MAX_FORGET_REQUESTS, "It asks to forget too many things.", "Call Reset, or send fewer.")
        acting = {each.text: each for each in statements if each.asserts or each.intent is Intent.FORGET}
        queries = await self._queries([each.topic or each.text for each in acting.values()])
        async with self._cache.open(space_of(request.user)) as memory:
            guesser = Guesser(memory, self.judge, config, request.origin)
            heard = await to_completion(dict, zip(acting, map(guesser.hear, acting.values(), queries), strict=True))
        return [heard[each.text] if acting.get(each.text) == each else ClassifiedStatement(each) for each in statements]

    async def guess(self, request: pb.ForgetRequest, config: Config) -> list[str]:
        if not (topic := request.topic[:ENGLISH_CHUNK]):
            return []
        [query], words = await self._queries([topic]), f"忘掉{topic}" if is_chinese(topic) else f"Forget {topic}."
        async with self._cache.open(space_of(request.user)) as memory:
            return await to_completion(Guesser(memory, self.judge, config, None).forgotten_by, words, query)

    async def search(self, request: pb.SearchRequest, config: Config) -> list[pb.Evidence]:
        query = await self._question(request)
        async with self._cache.open(space_of(request.user)) as memory:
            return await to_completion(lambda: self._inquiry(memory, query, request, config).search(request.limit))

    async def probe(self, request: pb.ProbeRequest, config: Config) -> pb.ProbeResponse:
        started, response = time.monotonic(), pb.ProbeResponse(stop_reason=pb.STOP_REASON_MEMORY_DISABLED)
        if config.mode != "off":
            query = await self._question(request)
            async with self._cache.open(space_of(request.user)) as memory:
                response = await to_completion(
                    lambda: self._inquiry(memory, query, request, config).probe(request.limit)
                )
                response.revision = memory.revision
                response.elapsed.FromTimedelta(timedelta(seconds=time.monotonic() - started))
                memory.decisions.appendleft(
                    pb.GetTraceResponse.Decision(query=request.query[:500], response=response, time=timestamp(now()))
                )
        DECISIONS.labels(enum_word(pb.StopReason.DESCRIPTOR, response.stop_reason)).inc()
        return response

    def _inquiry(
        self, memory: UserMemory, query: Query, request: pb.SearchRequest | pb.ProbeRequest, config: Config
    ) -> Inquiry:
        as_of = validation.as_of(request)
        among = None if as_of is None else [record.id for record in active_at(memory.records, as_of)]
        return Inquiry(memory.records, Ranking(memory.records, memory.index, query, among), self.judge, config)

    async def _question(self, request: pb.SearchRequest | pb.ProbeRequest) -> Query:
        """The parts of a message that memory may bear on, likeliest first, while they fit one reading."""
        validation.check_query(request)
        pieces = list(pieces_of(request.query))
        pieces = list(dict.fromkeys(pieces[:QUERY_PIECES_AT_EACH_END] + pieces[-QUERY_PIECES_AT_EACH_END:]))
        if len(pieces) > 1:
            intents = dict(
                zip(pieces, (each.intents for each in await to_completion(self.judge.read, pieces)), strict=True)
            )
            first, *others = sorted(pieces, key=lambda piece: -intents[piece][Intent.ASKS])
            kept = [first]
            for piece in others:
                if intents[piece][Intent.GENERAL] < 0.5 and len(" ".join([*kept, piece])) <= ENGLISH_CHUNK / 2:
                    kept.append(piece)
            pieces = [piece for piece in pieces if piece in kept]
        return (await self._queries([" ".join(pieces)]))[0]

    async def _queries(self, texts: list[str]) -> list[Query]:
        return list(map(Query, texts, await self.encoder.encode(texts)))
