"""A history that the client keeps and sends again with every request. The harness stores none of its text."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from nightmesh.core.errors import MeshError, require, require_messages
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import ROLE_ASSISTANT, ROLE_SYSTEM, ROLE_TOOL, ROLE_USER, Message
from nightmesh_harness.chat.forgetting import facts_in
from nightmesh_harness.chat.history import Past
from nightmesh_harness.chat.mark_store import MarkStore, UserMarks
from nightmesh_harness.chat.marks import Mark, Marker
from nightmesh_harness.chat.redaction import PLACEHOLDER, Redactor
from nightmesh_harness.chat.typed_words import quoted_messages, typed_words
from nightmesh_harness.peers import Peers

MAX_EXCHANGES = 200
MAX_QUOTED_MESSAGES = 50
# For this long, the same words at the same place in a conversation are taken to be a request for another reply.
REGENERATION_SECONDS = 24 * 3600


@dataclass
class Findings:
    """What one exchange holds that the model must not see."""

    facts: list[pb.HeldFact] = field(default_factory=list)
    hides_reply: bool = False  # the reply held such a fact, and the client has changed it past recognition


class ResentHistory:
    def __init__(self, marks: MarkStore, peers: Peers, user: str, conversation: pb.ClientConversation) -> None:
        require_messages(conversation.messages)
        self._marks = marks
        self._peers = peers
        self._user = user
        self._instructions = [message.content for message in conversation.messages if message.role == ROLE_SYSTEM]
        self._exchanges = _exchanges_in(conversation.messages)[-MAX_EXCHANGES:]
        self.message = self._exchanges[-1][0].content
        # Lengths only, since the words may be secrets.
        self._position = " ".join(str(len(exchange[0].content)) for exchange in self._exchanges[:-1])

    async def is_new(self, text: str) -> bool:
        if len(self._exchanges[-1]) > 1:  # the client is back with its tools' results
            return False
        if not self._position or not self._user:  # a first message may be said anew
            return True
        marks = await self._marks.of_user(self._user)
        if not self._was_said_here(marks, text):
            return True
        await self._catch_up(marks, pb.Turn())  # what has been forgotten since can be said anew
        return not self._was_said_here(marks, text)

    async def past(self, turn: pb.Turn) -> Past:
        exchanges = self._exchanges
        instructions = self._instructions
        found = await self._find_forgotten(turn) if self._user else []
        if facts := [fact for findings in found for fact in findings.facts]:
            redactor = await asyncio.to_thread(Redactor, facts)
            exchanges = await asyncio.to_thread(lambda: list(map(_redacted, exchanges, found, [redactor] * len(found))))
            instructions = list(map(redactor.redact, instructions))
            if turn.text:  # what the user says now, they mean the model to hear
                exchanges[-1][0] = self._exchanges[-1][0]
        *earlier, (asked, *under_way) = exchanges
        return Past(
            message=asked.content,
            exchanges=earlier,
            under_way=under_way,
            client_instructions=instructions,
            sources=[*instructions, *(message.content for exchange in exchanges for message in exchange)],
        )

    async def record(self, turn: pb.Turn) -> None:
        facts = facts_in([turn])
        is_unanswered = bool(turn.memory_error) and turn.HasField("probe") and not turn.HasField("observed")
        if not facts and not is_unanswered:
            return

        def make(marker: Marker) -> list[Mark]:
            texts = [turn.answer.strip(), *(call.arguments_json for call in turn.client_calls)]
            replies = [mark for mark in (marker.mark(text, facts) for text in texts) if mark.facts]
            asked = marker.mark(turn.text, [pb.HeldFact(text=turn.text)] if is_unanswered else facts)
            asked.reply_records = sorted({fact.record_id for mark in replies for fact in mark.facts})
            asked.unanswered_at = turn.probe.revision if is_unanswered else None
            if asked.facts and turn.observed.written and not turn.observed.hidden:
                asked.position = marker.hash(self._position)
            marks = [asked, *replies] if asked.facts or replies else []
            for fact in (fact for mark in marks for fact in mark.facts if fact.record_id in turn.observed.hidden):
                fact.is_forgotten = True
                fact.words_hash = ""
            return marks

        await (await self._marks.of_user(self._user)).add(self._user, turn.probe.revision, make)

    def _was_said_here(self, marks: UserMarks, text: str) -> bool:
        marker = marks.marker
        return any(
            mark.position == marker.hash(self._position)
            and time.time() - mark.said_at < REGENERATION_SECONDS
            and all(marker.is_same_fact(fact, text) for fact in mark.facts)
            for mark in marks.of_message(text)
        )

    async def _find_forgotten(self, turn: pb.Turn) -> list[Findings]:
        if turn.text and len(self._exchanges) == 1 and len(self._exchanges[0]) == 1:
            return []
        marks = await self._marks.of_user(self._user)
        is_level = await self._catch_up(marks, turn)
        found = [_findings(exchange, marks, distrust_all=not is_level) for exchange in self._exchanges]

        questions = [exchange[0].content for exchange in self._exchanges]
        held = await self._marks.old.holding_records(self._user, questions[:-1])
        try:
            forgotten = await self._marks.old.forgotten_among(self._user, held)
        except MeshError as error:
            if not error.is_transient:
                raise
            forgotten = set(held)
        for place, question in enumerate(questions):
            if question in forgotten:
                found[place] = Findings([pb.HeldFact(record_id=str(place), text=question)], hides_reply=True)
        return found

    async def _catch_up(self, marks: UserMarks, turn: pb.Turn) -> bool:
        try:
            await marks.catch_up(self._peers)
        except MeshError as error:
            if not error.is_transient:
                raise
            turn.memory_error = error.message
            return False
        return True


def _exchanges_in(messages: Sequence[Message]) -> list[list[Message]]:
    """Each begins with the user's words. What comes before the first is only a greeting."""
    exchanges: list[list[Message]] = []
    for message in messages:
        if message.role == ROLE_USER:
            exchanges.append([message])
        elif exchanges and message.role != ROLE_SYSTEM:
            exchanges[-1].append(message)
    is_open = exchanges and exchanges[-1][-1].role in (ROLE_USER, ROLE_TOOL)
    require(is_open, "There is nothing to answer.", "End `messages` with the user's words, or a tool's result.")
    return exchanges


def _findings(exchange: list[Message], marks: UserMarks, *, distrust_all: bool) -> Findings:
    if marks.head is None:
        return Findings()
    asked = exchange[0].content
    typed = typed_words(asked)
    questions = [typed] if typed == asked.strip() else [typed, *quoted_messages(asked)[-MAX_QUOTED_MESSAGES:]]
    replies = [message.content.strip() for message in exchange if message.role == ROLE_ASSISTANT]
    replies += [call.arguments_json for message in exchange for call in message.tool_calls]

    found = Findings()
    for text in filter(None, [*questions, *replies]):
        facts = [fact for mark in marks.of_message(text) for fact in mark.facts]
        # The same sentence may have been said again, with the same value or another.
        current = [fact.words for fact in facts if not distrust_all and marks.marker.is_same_fact(fact, text)]
        unwanted = [fact for fact in facts if distrust_all or (fact.is_forgotten and fact.words not in current)]
        found.facts += [fact.read_from(text) for fact in unwanted]

    if not any(marks.of_message(reply) for reply in replies):
        in_reply = {record_id for mark in marks.of_message(typed) for record_id in mark.reply_records}
        for record_id in in_reply:
            if distrust_all or marks.is_forgotten(record_id):
                found.facts.append(pb.HeldFact(record_id=record_id))
                found.hides_reply = True
    return found


def _redacted(exchange: list[Message], findings: Findings, redactor: Redactor) -> list[Message]:
    if findings.hides_reply and len(exchange) > 1 and exchange[-1].role == ROLE_ASSISTANT:
        exchange = [exchange[0], Message(role=ROLE_ASSISTANT, content=PLACEHOLDER)]
    held = {fact.record_id for fact in findings.facts}
    clean = []
    for message in exchange:
        copy = Message(role=message.role, tool_call_id=message.tool_call_id, tool_calls=message.tool_calls)
        copy.content = redactor.redact(message.content, held)
        for call in copy.tool_calls:
            if redactor.redact(call.arguments_json, held) != call.arguments_json:
                call.arguments_json = "{}"  # a placeholder in place of a number would not be JSON
        clean.append(copy)
    return clean
