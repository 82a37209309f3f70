"""One chat turn, from top to bottom: consult memory, then let the model answer, with tools and within its guards."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import timedelta

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.usage import total_usage, worst_contention
from nightmesh.server.downstream import responses_of
from nightmesh.server.telemetry import current_trace_id
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import inference_pb2
from nightmesh_harness.chat import prompts
from nightmesh_harness.chat.guards import CallLimits, is_garbled, tool_to_verify
from nightmesh_harness.chat.history import History, Past, sources_in
from nightmesh_harness.chat.named_files import calls_to_read
from nightmesh_harness.chat.recall import consult_memory
from nightmesh_harness.chat.toolbox import Toolbox
from nightmesh_harness.conversation import FORMAT_RETRIES, count_tokens, format_reminder, room_after, tool_result, user
from nightmesh_harness.peers import Peers
from nightmesh_harness.runs.constraints import forbidding
from nightmesh_harness.settings import HarnessSettings

VERIFY_RETRIES = 2


class Turn:
    def __init__(self, peers: Peers, settings: HarnessSettings, request: pb.ChatRequest, history: History) -> None:
        self._peers, self._settings, self._request, self._history = peers, settings, request, history
        self._turn = pb.Turn(session=request.session, text=request.text, trace_id=current_trace_id())
        self._limits = CallLimits(settings.tool_budget, settings.repeat_limit)
        self._toolbox, self._choice = Toolbox(peers, request, self._turn), request.conversation.tool_choice
        self._exchange = list(history.under_way)  # what follows the user's words
        self._completions: list[inference_pb2.Completion] = []

    async def take(self) -> AsyncGenerator[pb.ChatResponse]:
        turn, started = self._turn, time.monotonic()
        if self._request.HasField("workspace"):
            await self._toolbox.open_workspace()
        await consult_memory(self._peers, self._request, self._history, turn)
        if turn.HasField("probe"):
            yield pb.ChatResponse(probe=turn.probe)
        if turn.HasField("observed"):
            yield pb.ChatResponse(observed=turn.observed)
        self._toolbox.offer_memory()
        past = await self._history.past(turn)
        turn.recalled_turns = len(past.recalled)
        if read := await self._read_named_file(past):
            yield pb.ChatResponse(tool_use=read)
        while not turn.stop:
            async with aclosing(self._exchange_once(past)) as events:
                async for event in events:
                    yield event
        turn.usage.CopyFrom(total_usage([each.usage for each in self._completions]))
        turn.contention = worst_contention(each.timing.contention for each in self._completions)
        turn.elapsed.FromTimedelta(timedelta(seconds=time.monotonic() - started))
        await self._history.append(turn)
        yield pb.ChatResponse(turn=turn)

    async def _read_named_file(self, past: Past) -> pb.ToolUse | None:
        if self._exchange or self._choice.mode or not self._toolbox.has("read_file"):
            return None
        for call in (each for each in calls_to_read(self._turn.text) if not forbidding(past.rules, each)):
            result = await self._toolbox.call(call, past.rules, [])
            if not result.failed and not self._limits.refuse(call):
                asked = inference_pb2.Message(role=inference_pb2.ROLE_ASSISTANT, tool_calls=[call])
                self._exchange += [asked, tool_result(call, f"{result.text}\n\n{prompts.AFTER_READING}")]
                return self._turn.tool_uses.add(call=call, result=result)
        return None

    async def _exchange_once(self, past: Past) -> AsyncGenerator[pb.ChatResponse]:
        if not (request := await self._fitting_request(past)):
            return
        async with aclosing(responses_of(self._peers.inference.Generate(request))) as events:
            async for event in events:
                if event.content:
                    yield pb.ChatResponse(content=event.content)
        completion, calls = event.completion, event.completion.message.tool_calls
        self._completions.append(completion)
        if not calls:
            self._judge_answer(completion, past)
            return
        self._exchange.append(completion.message)
        self._choice = inference_pb2.ToolChoice()
        users_words = [self._turn.text, *(exchange[0].content for exchange in past.exchanges)]
        for call in (each for each in calls if each.name not in self._toolbox.clients_own):
            if stop := self._limits.refuse(call):
                self._stop(stop)
                return
            result = await self._toolbox.call(call, past.rules, users_words)
            advice = f"\n\n{prompts.AFTER_A_REPEAT}" * self._limits.is_repeat(call)
            self._exchange.append(tool_result(call, result.text + advice))
            yield pb.ChatResponse(tool_use=self._turn.tool_uses.add(call=call, result=result))
        self._turn.client_calls.extend(each for each in calls if each.name in self._toolbox.clients_own)
        if self._turn.client_calls:
            self._turn.stop, self._turn.answer = pb.TURN_STOP_CLIENT_CALLS, completion.message.content

    async def _fitting_request(self, past: Past) -> inference_pb2.GenerateRequest | None:
        """The older half of the history is left out until the prompt fits."""
        sampling, tools, turn = self._request.sampling, self._toolbox.offered, self._turn
        asked = prompts.question(turn, past.recalled)
        while True:
            earlier = [past.system, *(message for exchange in past.exchanges for message in exchange)]
            messages = [*earlier, asked, *self._exchange]
            has_evidence = bool(turn.probe.evidence or past.recalled) and not self._completions
            bare = [[*earlier, user(turn.text), *self._exchange]] * has_evidence
            count, *without = await asyncio.gather(
                *(count_tokens(self._peers, each, tools) for each in [messages, *bare])
            )
            turn.evidence_tokens = max(count.tokens - without[0].tokens, 0) if without else turn.evidence_tokens
            if room := room_after(count, sampling.max_tokens or self._settings.reply_tokens):
                request = inference_pb2.GenerateRequest(
                    messages=messages, tools=tools, tool_choice=self._choice, sampling=sampling
                )
                request.sampling.max_tokens = room
                return request
            if past.exchanges:
                past.exchanges = past.exchanges[(len(past.exchanges) + 1) // 2 :]
            elif self._completions:
                self._stop(pb.TURN_STOP_LENGTH)
                return None
            else:
                raise MeshError(Reason.CONTEXT_OVERFLOW, "The message is too long for the model.", "Send it in parts.")

    def _judge_answer(self, completion: inference_pb2.Completion, past: Past) -> None:
        turn, answer = self._turn, completion.message.content.strip()
        if completion.format_error or not answer:
            if self._may_retry(pb.GUARD_FORMAT_RETRY, FORMAT_RETRIES):
                self._exchange.append(format_reminder(completion.format_error or "It was empty."))
            else:
                self._stop(pb.TURN_STOP_FORMAT_ERROR)
            return
        tool = tool_to_verify(turn.text, answer, [*past.sources, *sources_in(turn)])
        if tool and self._toolbox.has(tool) and self._may_retry(pb.GUARD_VERIFY_RETRY, VERIFY_RETRIES):
            self._exchange += [completion.message, prompts.measure_it(tool)]
            self._choice = inference_pb2.ToolChoice(mode=inference_pb2.ToolChoice.MODE_REQUIRED, name=tool)
            return
        turn.guards.extend([pb.GUARD_GARBLED] * is_garbled(turn.text, answer))
        cut_off = completion.finish_reason == inference_pb2.FINISH_REASON_LENGTH
        turn.answer, turn.unverified = answer, tool is not None
        turn.stop = pb.TURN_STOP_LENGTH if cut_off else pb.TURN_STOP_ANSWERED

    def _may_retry(self, guard: pb.Guard.ValueType, most: int) -> bool:
        if may := list(self._turn.guards).count(guard) < most:
            self._turn.guards.append(guard)
        return may

    def _stop(self, stop: pb.TurnStop.ValueType) -> None:
        self._turn.stop, self._turn.answer = stop, prompts.stopped_answer(self._turn, stop)
