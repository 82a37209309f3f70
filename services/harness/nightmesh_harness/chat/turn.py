"""One chat turn, from top to bottom: recall, prompt, act, record."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import timedelta

from nightmesh.core.errors import MeshError
from nightmesh.server.background import in_background
from nightmesh.server.telemetry import current_trace_id
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.agent.small_models import needs_guiding
from nightmesh_harness.agent.tokens import tokens_of
from nightmesh_harness.chat.clients import drives_the_model
from nightmesh_harness.chat.folder import Findings, open_folder
from nightmesh_harness.chat.guide import Guide
from nightmesh_harness.chat.history import History
from nightmesh_harness.chat.policy import ChatPolicy
from nightmesh_harness.chat.prompts import Prompt, build_prompt
from nightmesh_harness.chat.recall import consult_memory, hold_facts
from nightmesh_harness.chat.toolbox import Toolbox
from nightmesh_harness.peers import Peers
from nightmesh_harness.settings import HarnessSettings


async def take_turn(
    peers: Peers, settings: HarnessSettings, request: pb.ChatRequest, history: History
) -> AsyncGenerator[pb.ChatResponse]:
    started = time.monotonic()
    turn = pb.Turn(session=request.session, text=request.text, trace_id=current_trace_id())
    folder = await open_folder(peers, request.workspace) if request.HasField("workspace") else None
    try:
        # Recall: from memory, from the conversation and from the folder.
        await consult_memory(peers, request, turn, is_new=await history.is_new(request.text))
        if turn.HasField("probe"):
            yield pb.ChatResponse(probe=turn.probe)
        if turn.HasField("observed"):
            yield pb.ChatResponse(observed=turn.observed)
        past = await history.past(turn)
        turn.recalled_turns = len(past.recalled)
        findings = Findings()
        if folder:
            findings = await folder.search(request.text, past, settings.passage_tokens)
            turn.sandbox = folder.sandbox
            turn.unread_files = findings.unread_files

        # Prompt.
        is_small = not drives_the_model(request) and needs_guiding((await peers.model()).described)
        guide = Guide(request.text, findings, is_writable=folder.is_writable) if folder and is_small else None
        prompt = build_prompt(turn, past, folder, findings, has_tools=not is_small)
        toolbox = Toolbox(peers, request, turn, past, folder, is_small_model=is_small)

        # Act. The first token does not wait for the evidence to be counted.
        policy = ChatPolicy(peers, settings, request, turn, prompt, toolbox, guide)
        async with in_background(_count_evidence(peers, prompt)) as counting:
            async with aclosing(policy.run()) as events:
                async for event in events:
                    yield event
            turn.evidence_tokens = await counting
    finally:
        # Record, even after a failure: memory may have taken in words that the client will send again.
        turn.elapsed.FromTimedelta(timedelta(seconds=time.monotonic() - started))
        await hold_facts(peers, request.user, turn)
        await history.record(turn)
    turn.ClearField("facts")  # they may have words that have just been forgotten
    yield pb.ChatResponse(turn=turn)


async def _count_evidence(peers: Peers, prompt: Prompt) -> int:
    try:
        return await tokens_of(peers, prompt.remembered) if prompt.remembered else 0
    except MeshError:  # the figure is not worth the answer
        return 0
