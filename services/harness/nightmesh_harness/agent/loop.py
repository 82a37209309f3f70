"""The agent loop: ask for a reply, run its calls, and go on until the policy accepts an answer."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Protocol

from nightmesh.v1.harness_pb2 import ToolUse
from nightmesh.v1.inference_pb2 import Completion, GenerateResponse, Message, ToolCall
from nightmesh.v1.tools_pb2 import CallToolResponse
from nightmesh_harness.agent.messages import tool_result, user

# A reply that cannot be read is asked for again this many times.
FORMAT_RETRIES = 2


class UnreadableReplies(Exception):
    """The model kept sending replies that could not be read. The message says what was wrong with the last."""


@dataclass(frozen=True)
class ToolOutcome:
    result: CallToolResponse
    advice: str = ""  # shown to the model after the result


class Policy(Protocol):
    """What differs between a chat turn and an attempt at an item. To stop early, raise from any method."""

    def generate(self, messages: list[Message]) -> AsyncGenerator[GenerateResponse]:
        """Stream the next reply, ending with its completion. It may shorten `messages` to make them fit."""

    async def use_tool(self, call: ToolCall) -> ToolOutcome | None:
        """None leaves the call to the caller: the loop ends after this reply's other calls."""

    async def review(self, answer: Completion) -> str | None:
        """Judge a reply that has no call. Text goes back to the model, and None ends the loop."""


async def run_agent(policy: Policy, messages: list[Message]) -> AsyncGenerator[str | ToolUse]:
    """Yields each piece of a reply's text and each tool use, and adds all that is said to `messages`."""
    unreadable = 0
    while True:
        async with aclosing(policy.generate(messages)) as events:
            async for event in events:
                if event.content:
                    yield event.content
        completion = event.completion

        if problem := _format_problem(completion):
            unreadable += 1
            if unreadable > FORMAT_RETRIES:
                raise UnreadableReplies(problem)
            messages.append(user(f"Your reply could not be read, and nothing ran. {problem}"))
            continue

        messages.append(completion.message)
        if not completion.message.tool_calls:
            feedback = await policy.review(completion)
            if feedback is None:
                return
            messages.append(user(feedback))
            continue

        left_to_caller = False
        for call in completion.message.tool_calls:
            outcome = await policy.use_tool(call)
            if outcome is None:
                left_to_caller = True
                continue
            text = f"{outcome.result.text}\n\n{outcome.advice}" if outcome.advice else outcome.result.text
            messages.append(tool_result(call, text))
            yield ToolUse(call=call, result=outcome.result)
        if left_to_caller:
            return


def _format_problem(completion: Completion) -> str:
    if completion.format_error:
        return completion.format_error
    is_empty = not completion.message.tool_calls and not completion.message.content.strip()
    return "It was empty." if is_empty else ""
