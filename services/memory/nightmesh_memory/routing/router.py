"""The router's entry: it encodes, opens the user's shelf, and has the decision made off the event loop."""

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
from nightmesh_memory import checks
from nightmesh_memory.config import Config
from nightmesh_memory.language.statements import ENGLISH_CHUNK, pieces_of
from nightmesh_memory.library import Library, space_of
from nightmesh_memory.networks.encoder import Encoder
from nightmesh_memory.networks.judge import Judge
from nightmesh_memory.networks.labels import Intent
from nightmesh_memory.records.record import now
from nightmesh_memory.records.versions import active_at
from nightmesh_memory.records.writing import Heard
from nightmesh_memory.routing.guessing import Guesser
from nightmesh_memory.routing.probing import Inquiry
from nightmesh_memory.routing.ranking import Query, Ranking
from nightmesh_memory.routing.reader import statements_in
from nightmesh_memory.shelf import Shelf

# A question usually stands at one end of a long message.
QUERY_PIECES_AT_EACH_END = 4
MAX_FORGET_REQUESTS = 50

DECISIONS = Counter("nightmesh_memory_probes", "Probes, by why they stopped.", ["stop_reason"])
from_zero(DECISIONS, enum_words(pb.StopReason.DESCRIPTOR))


class Router:
    def __init__(self, library: Library, encoder: Encoder, judge: Judge) -> None:
        self._library, self.encoder, self.judge = library, encoder, judge

    async def hear(self, request: pb.ObserveRequest, config: Config) -> list[Heard]:
        """Each statement is judged against the store as it was before the message."""
        statements = await to_completion(statements_in, request.text, self.judge, config)
        requests = sum(each.intent is Intent.FORGET for each in statements)
        require(requests <= MAX_FORGET_REQUESTS, "It asks to forget too many things.", "Call Reset, or send fewer.")
        acting = {each.text: each for each in statements if each.asserts or each.intent is Intent.FORGET}
        queries = await self._queries([each.topic or each.text for each in acting.values()])
        async with self._library.open(space_of(request.user)) as shelf:
            guesser = Guesser(shelf, self.judge, config, request.origin)
            heard = await to_completion(dict, zip(acting, map(guesser.hear, acting.values(), queries), strict=True))
        return [heard[each.text] if acting.get(each.text) == each else Heard(each) for each in statements]

    async def guess(self, request: pb.ForgetRequest, config: Config) -> list[str]:
        if not (topic := request.topic[:ENGLISH_CHUNK]):
            return []
        [query], words = await self._queries([topic]), f"忘掉{topic}" if is_chinese(topic) else f"Forget {topic}."
        async with self._library.open(space_of(request.user)) as shelf:
            return await to_completion(Guesser(shelf, self.judge, config, None).forgotten_by, words, query)

    async def search(self, request: pb.SearchRequest, config: Config) -> list[pb.Evidence]:
        query = await self._question(request)
        async with self._library.open(space_of(request.user)) as shelf:
            return await to_completion(lambda: self._inquiry(shelf, query, request, config).search(request.limit))

    async def probe(self, request: pb.ProbeRequest, config: Config) -> pb.ProbeResponse:
        started, response = time.monotonic(), pb.ProbeResponse(stop_reason=pb.STOP_REASON_MEMORY_DISABLED)
        if config.mode != "off":
            query = await self._question(request)
            async with self._library.open(space_of(request.user)) as shelf:
                response = await to_completion(
                    lambda: self._inquiry(shelf, query, request, config).probe(request.limit)
                )
                response.revision = shelf.revision
                response.elapsed.FromTimedelta(timedelta(seconds=time.monotonic() - started))
                shelf.decisions.appendleft(
                    pb.GetTraceResponse.Decision(query=request.query[:500], response=response, time=timestamp(now()))
                )
        DECISIONS.labels(enum_word(pb.StopReason.DESCRIPTOR, response.stop_reason)).inc()
        return response

    def _inquiry(
        self, shelf: Shelf, query: Query, request: pb.SearchRequest | pb.ProbeRequest, config: Config
    ) -> Inquiry:
        as_of = checks.as_of(request)
        among = None if as_of is None else [record.id for record in active_at(shelf.book, as_of)]
        return Inquiry(shelf.book, Ranking(shelf.book, shelf.index, query, among), self.judge, config)

    async def _question(self, request: pb.SearchRequest | pb.ProbeRequest) -> Query:
        """The parts of a message that memory may bear on, likeliest first, while they fit one reading."""
        checks.check_query(request)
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
