"""Chat's policy for the agent loop: what fits in a request, which calls run, and which answers stand."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.usage import total_usage, worst_contention
from nightmesh.server.downstream import responses_of
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import (
    FINISH_REASON_LENGTH,
    ROLE_ASSISTANT,
    Completion,
    GenerateRequest,
    GenerateResponse,
    Message,
    Sampling,
    ToolCall,
    ToolChoice,
)
from nightmesh_harness.agent.loop import ToolOutcome, UnreadableReplies, run_agent
from nightmesh_harness.agent.messages import tool_result, user
from nightmesh_harness.agent.tokens import room_for_reply
from nightmesh_harness.chat import grounding, prompts
from nightmesh_harness.chat.clients import wants_json
from nightmesh_harness.chat.guide import Guide, chosen_call, without_tools
from nightmesh_harness.chat.limits import CallLimits, is_garbled
from nightmesh_harness.chat.toolbox import Toolbox, file_read_by
from nightmesh_harness.peers import Peers
from nightmesh_harness.settings import HarnessSettings

VERIFY_RETRIES = 2


class TurnStopped(Exception):
    def __init__(self, stop: pb.TurnStop.ValueType) -> None:
        self.stop = stop


class ChatPolicy:
    def __init__(
        self,
        peers: Peers,
        settings: HarnessSettings,
        request: pb.ChatRequest,
        turn: pb.Turn,
        prompt: prompts.Prompt,
        toolbox: Toolbox,
        guide: Guide | None,
    ) -> None:
        self._peers = peers
        self._turn = turn
        self._prompt = prompt
        self._toolbox = toolbox
        self._guide = guide
        self._sampling = request.sampling
        # Some models loop when greedy. A guided one only picks an action or quotes a file, where chance does harm.
        if not request.HasField("sampling") and not guide:
            self._sampling = Sampling(model_defaults=True)
        self._reply_tokens = request.sampling.max_tokens or settings.reply_tokens
        self._response_format = request.conversation.response_format
        self._wants_json = wants_json(request)
        self._choice = request.conversation.tool_choice
        self._may_call = self._choice.mode != ToolChoice.MODE_NONE
        self._limits = CallLimits(settings.tool_budget, settings.repeat_limit)
        self._completions: list[Completion] = []

    async def run(self) -> AsyncGenerator[pb.ChatResponse]:
        """Fills in the turn's answer and all that led to it."""
        turn = self._turn
        messages = list(self._prompt.past.under_way)  # all that follows the user's message
        try:
            async with aclosing(run_agent(self, messages)) as events:
                async for event in events:
                    yield pb.ChatResponse(content=event) if isinstance(event, str) else pb.ChatResponse(tool_use=event)
        except UnreadableReplies as problem:
            if self._wants_json:  # a program would take an apology in prose for its data
                message = f"The model did not give the JSON that was asked for: {problem}"
                raise MeshError(Reason.UPSTREAM_REFUSED, message, "Use a simpler schema, or another model.") from None
            self._give_up(pb.TURN_STOP_FORMAT_ERROR)
        except TurnStopped as stopped:
            await self._answer_from_what_was_found(stopped.stop, messages)
        if not turn.stop:
            turn.stop = pb.TURN_STOP_CLIENT_CALLS
            turn.answer = self._completions[-1].message.content
        turn.usage.CopyFrom(total_usage([completion.usage for completion in self._completions]))
        turn.contention = worst_contention(completion.timing.contention for completion in self._completions)

    async def generate(self, messages: list[Message]) -> AsyncGenerator[GenerateResponse]:
        guide = self._guide
        if guide and self._choice.mode != ToolChoice.MODE_NONE and (call := await self._choose(guide, messages)):
            yield GenerateResponse(completion=Completion(message=Message(role=ROLE_ASSISTANT, tool_calls=[call])))
            return
        request = await self._fitting_request(messages, guide.answer_directly if guide else "")
        async with aclosing(responses_of(self._peers.inference.Generate(request))) as events:
            async for event in events:
                if event.HasField("completion"):
                    self._completions.append(event.completion)
                    if event.completion.format_error:
                        self._turn.guards.append(pb.GUARD_FORMAT_RETRY)
                yield event

    async def _choose(self, guide: Guide, messages: list[Message]) -> ToolCall | None:
        request = await self._fitting_request(messages, guide.menu())
        request.response_format.CopyFrom(guide.choices())
        request.sampling.ClearField("stop")
        async with aclosing(responses_of(self._peers.inference.Generate(request))) as events:
            choice = [event async for event in events][-1].completion
        self._completions.append(choice)
        return None if choice.format_error else chosen_call(choice, self._turn.tool_uses)

    async def use_tool(self, call: ToolCall) -> ToolOutcome | None:
        self._choice = ToolChoice()
        if call.name in self._toolbox.clients_own:
            self._turn.client_calls.append(call)
            return None
        if stop := self._limits.reason_to_stop(call):
            raise TurnStopped(stop)
        self._limits.count(call)
        result = await self._toolbox.call(call)
        self._turn.tool_uses.add(call=call, result=result)
        if self._limits.is_repeat(call):
            return ToolOutcome(result, prompts.AFTER_A_REPEAT)
        return ToolOutcome(result, prompts.AFTER_A_CHANGE if result.changes else "")

    async def review(self, answer: Completion) -> str | None:
        text = answer.message.content.strip()
        unsupported, feedback, needs_tool = await asyncio.to_thread(self._judge, text)
        retries = list(self._turn.guards).count(pb.GUARD_VERIFY_RETRY)
        if unsupported and retries < VERIFY_RETRIES:
            self._turn.guards.append(pb.GUARD_VERIFY_RETRY)
            if self._guide:
                self._guide.offer_arithmetic()
            if self._may_call:
                # Only the first time: after that, "I don't know" must be open to it.
                self._choice = ToolChoice(mode=ToolChoice.MODE_REQUIRED) if needs_tool and not retries else ToolChoice()
            return feedback
        is_cut_off = answer.finish_reason == FINISH_REASON_LENGTH
        self._accept(text, pb.TURN_STOP_LENGTH if is_cut_off else pb.TURN_STOP_ANSWERED, unsupported)
        return None

    def _judge(self, answer: str) -> tuple[list[str], str, bool]:
        """What no source gave, what to tell the model about it, and whether a tool could put it right."""
        turn = self._turn
        folder = self._toolbox.folder
        if self._wants_json or not turn.text:
            return [], "", False
        sources = grounding.Sources(
            texts=[*self._prompt.sources, *(use.result.text for use in turn.tool_uses)],
            passages=self._prompt.passages,
            has_folder=folder is not None,
            is_about_the_user=self._prompt.is_about_the_user,
        )
        if folder and not turn.change_set and (claim := grounding.claimed_change(turn.text, answer)):
            changed_memory = turn.observed.written or turn.observed.hidden
            if grounding.names_a_file(claim) or not changed_memory:
                return [claim], prompts.NOTHING_CHANGED if folder.is_writable else prompts.READ_ONLY, folder.is_writable
        unsupported = grounding.unsupported(turn.text, answer, sources)
        return unsupported, prompts.ask_again(unsupported, has_tools=folder is not None), folder is not None

    def _accept(self, answer: str, stop: pb.TurnStop.ValueType, unsupported: list[str]) -> None:
        turn = self._turn
        turn.answer = answer
        turn.stop = stop
        turn.unverified = bool(unsupported)
        turn.unsupported.extend(unsupported)
        if is_garbled(self._prompt.past.message, answer):
            turn.guards.append(pb.GUARD_GARBLED)
        used = [change.path for use in turn.tool_uses for change in use.result.changes]
        used += filter(None, map(file_read_by, turn.tool_uses))
        drawn_on = used or grounding.source_paths(turn.text, answer, self._prompt.passages)
        turn.source_paths.extend(dict.fromkeys(drawn_on))

    async def _answer_from_what_was_found(self, stop: pb.TurnStop.ValueType, messages: list[Message]) -> None:
        del self._turn.client_calls[:]
        self._choice = ToolChoice(mode=ToolChoice.MODE_NONE)
        answer = ""
        if stop != pb.TURN_STOP_LENGTH:
            with suppress(TurnStopped):
                replies = self.generate([*messages, *_unanswered_calls(messages), user(prompts.ANSWER_NOW)])
                completion = [event async for event in replies][-1].completion
                answer = "" if completion.format_error else completion.message.content.strip()
        if answer:
            self._accept(answer, stop, self._judge(answer)[0])
        else:
            self._give_up(stop)

    def _give_up(self, stop: pb.TurnStop.ValueType) -> None:
        self._turn.stop = stop
        self._turn.answer = prompts.stopped_answer(self._turn, stop, self._prompt.passages)

    async def _fitting_request(self, following: list[Message], guidance: str) -> GenerateRequest:
        """The older half of the history is left out until the prompt fits. Only a guided model gets `guidance`."""
        prompt = self._prompt
        tools = self._toolbox.offered
        while True:
            messages = [*prompt.messages(), *following]
            if self._guide:
                messages = without_tools(messages, guidance)
            if room := await room_for_reply(self._peers, messages, tools, self._reply_tokens):
                break
            if prompt.past.exchanges:
                prompt.past.exchanges = prompt.past.exchanges[(len(prompt.past.exchanges) + 1) // 2 :]
            elif self._completions:
                raise TurnStopped(pb.TURN_STOP_LENGTH)
            else:
                raise MeshError(Reason.CONTEXT_OVERFLOW, "The message is too long for the model.", "Send it in parts.")
        request = GenerateRequest(
            messages=messages,
            tools=tools,
            tool_choice=None if self._guide else self._choice,
            sampling=self._sampling,
            response_format=self._response_format,
        )
        request.sampling.max_tokens = room
        return request


def _unanswered_calls(messages: list[Message]) -> list[Message]:
    """A result for each call of the last reply that has none, since servers refuse a call without one."""
    place = max(place for place, message in enumerate(messages) if message.role == ROLE_ASSISTANT)
    answered = {message.tool_call_id for message in messages[place:]}
    return [tool_result(call, prompts.NOT_RUN) for call in messages[place].tool_calls if call.id not in answered]
