"""The model's own ways into memory, for what the router left undone. Each is one call, and none sets a threshold."""

import json

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.core.terms import is_chinese, mentions
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import memory_pb2
from nightmesh.v1.inference_pb2 import ToolCall, ToolSpec
from nightmesh.v1.tools_pb2 import CallToolResponse
from nightmesh_harness.chat.history import Past
from nightmesh_harness.chat.prompts import quoted
from nightmesh_harness.chat.recall import origin_of
from nightmesh_harness.chat.typed_words import typed_words
from nightmesh_harness.peers import Peers

LISTED = 20
PARAMETERS = {
    "memory_read": ("question",),
    "memory_write": ("text", "attribute", "value", "entity"),
    "memory_admin": ("action", "attribute", "value", "entity"),
}
DESCRIPTIONS = {
    "memory_read": "Look up what the user has told you. With no question, list it.",
    "memory_write": "Keep a fact that the user gave: as text, or as attribute and value.",
    "memory_admin": "Correct an attribute to a new value, or forget it.",
}
ACTIONS = ["correct", "forget"]


def spec_of(name: str) -> ToolSpec:
    properties: dict[str, object] = {parameter: {"type": "string"} for parameter in PARAMETERS[name]}
    required = []
    if "action" in properties:
        properties["action"] = {"type": "string", "enum": ACTIONS}
        required.append("action")
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return ToolSpec(name=name, description=DESCRIPTIONS[name], parameters_json=json.dumps(schema))


class MemoryTools:
    def __init__(self, peers: Peers, request: pb.ChatRequest, turn: pb.Turn, past: Past) -> None:
        self._memory = peers.memory
        self._request = request
        self._turn = turn
        self._exchanges = past.exchanges
        self._user = request.user
        # A second write, in the model's words, could only undo what the router got right.
        self._is_done = bool(turn.observed.written or turn.observed.repeated or turn.observed.hidden)

    async def call(self, call: ToolCall) -> CallToolResponse:
        """Inference has already held the arguments to the tool's schema."""
        if call.name != "memory_read" and self._is_done:
            return CallToolResponse(text="That is done already. Now answer in plain text.")
        try:
            act = getattr(self, call.name.removeprefix("memory"))
            return CallToolResponse(text=await act(**json.loads(call.arguments_json)))
        except MeshError as error:
            hint = error.hint if error.reason is Reason.BAD_REQUEST else "Tell the user so."
            return CallToolResponse(text=f"{error.message} {hint}", failed=True)

    async def _read(self, question: str = "") -> str:
        if question.strip():
            probe = memory_pb2.ProbeRequest(user=self._user, query=question)
            evidence = (await self._memory.Probe(probe)).evidence
        else:
            search = memory_pb2.SearchRequest(user=self._user, query=self._turn.text, limit=LISTED)
            evidence = (await self._memory.Search(search)).evidence
        self._turn.read_record_ids.extend(item.record_id for item in evidence)
        return quoted(item.text for item in evidence) or "Memory holds nothing on that. Answer from what is above."

    async def _write(self, text: str = "", attribute: str = "", value: str = "", entity: str = "") -> str:
        require(text or (attribute and value), "There is nothing to keep.", "Give `text`, or `attribute` and `value`.")
        fact = memory_pb2.Fact(entity=entity, attribute=attribute, value=value) if attribute and value else None
        is_said = self._is_said(value if fact else text)
        # Beside a value that the user gave, the model's own sentence could say anything.
        kept = text if not is_said or self._is_said(text) else ""
        write = memory_pb2.WriteRequest(
            user=self._user, text=kept, fact=fact, origin=origin_of(self._request), confidence=float(is_said)
        )
        self._turn.observed.MergeFrom((await self._memory.Write(write)).effects)
        return "It is kept." if is_said else "Those are not the user's words, so it waits for their approval."

    async def _admin(self, action: str, attribute: str = "", value: str = "", entity: str = "") -> str:
        if action == "forget":
            return await self._forget(" ".join(filter(None, [entity, attribute or value])))
        require(self._is_said(value), "The user did not give that value.", "Give `value` in their own words.")
        target = memory_pb2.Target(attribute=attribute, entity=entity)
        correction = memory_pb2.CorrectRequest(user=self._user, target=target, value=value)
        self._turn.observed.MergeFrom(effects := (await self._memory.Correct(correction)).effects)
        return (
            "There was no earlier value, so it is kept as a new fact." if effects.became_write else "It is corrected."
        )

    async def _forget(self, topic: str) -> str:
        """As speech, which only hides: a model's request is a guess."""
        require(topic, "Nothing is named.", "Give the `attribute` to forget.")
        words = f"忘掉{topic}" if is_chinese(topic) else f"Forget {topic}"
        request = memory_pb2.ObserveRequest(user=self._user, text=words, origin=origin_of(self._request))
        self._turn.observed.MergeFrom(effects := (await self._memory.Observe(request)).effects)
        return "It is forgotten." if effects.hidden else "Memory holds nothing on that."

    def _is_said(self, words: str) -> bool:
        earlier = (typed_words(exchange[0].content) for exchange in self._exchanges)
        return mentions(self._turn.text, words) or any(mentions(said, words) for said in earlier)
