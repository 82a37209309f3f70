"""What each kind of server does differently: where it tells its context length, how it counts, what it can continue."""

import json
from contextlib import suppress
from typing import Any

import openai

from nightmesh.core.errors import MeshError, Reason
from nightmesh_inference.engines.upstream.wire import conversation_body
from nightmesh_inference.formats.base import OPEN, ToolFormat
from nightmesh_inference.formats.hermes import Hermes
from nightmesh_inference.formats.plain import Plain
from nightmesh_inference.request import Conversation, Request
from nightmesh_inference.schemas import Json, Tool

ASSUMED_CONTEXT = 8192
NO_SUCH_ROUTE = (404, 405, 501)


class Server:
    """Any server with OpenAI's API."""

    # Sent with a last message from the assistant, to have it continued. None where the server cannot.
    continuation: Json | None = None
    # Some releases repeat the continued text at the start of their reply.
    may_echo_prefix = False
    # Whether `tool_choice: none` is left to the server. Small models behind the others write a call anyway.
    trusted_with_none = True
    # Whether `tool_choice: required` keeps the model from writing text first, or in place of the call.
    forces_calls = True

    def __init__(self, client: openai.AsyncOpenAI, model: str, card: Json) -> None:
        self.model = model
        self.context_length: int = card.get("max_model_len") or ASSUMED_CONTEXT
        self.parameter_count = 0
        # For calls that the server leaves in the text.
        self.tool_format: ToolFormat = Hermes()
        self._client = client
        self._card = card
        self._can_tokenize = True

    async def inspect(self) -> None:
        """Learns what the list of models does not say."""

    def thinking_options(self, thinking: bool) -> Json:
        return {"chat_template_kwargs": {"enable_thinking": thinking}}

    def shown(self, request: Request) -> Conversation:
        """The conversation to send, with the tools that the model should see."""
        tools = request.callable_tools
        if not tools and self.trusted_with_none:
            tools = request.conversation.tools
        return self.tool_format.adapt(Conversation(request.conversation.messages, tools))

    def tool_forced_by_schema(self, request: Request) -> Tool | None:
        """A named tool whose arguments are asked for as a JSON reply, which every server enforces."""
        return request.callable_tools[0] if request.names_tool and not self.forces_calls else None

    async def count(self, conversation: Conversation, options: Json) -> int | None:
        """None where the server cannot count. This is vLLM's route, which a proxy in front of it may pass on."""
        if not self._can_tokenize:
            return None
        try:
            counted = await self._post("/tokenize", {"model": self.model, **conversation_body(conversation), **options})
        except openai.APIStatusError as error:
            self._can_tokenize = error.status_code not in NO_SUCH_ROUTE
            return None
        return counted.get("count") or None

    async def require_fit(self, conversation: Conversation, context_length: int) -> None:
        """Raises the server's own error for a prompt that it would cut without a word."""

    async def _get(self, path: str) -> Json:
        return _as_object(await self._client.get(_root_url(self._client) + path, cast_to=object))

    async def _post(self, path: str, body: Json) -> Json:
        url = _root_url(self._client) + path
        return _as_object(await self._client.post(url, body=body, cast_to=object, options={"max_retries": 0}))


class Vllm(Server):
    continuation = {"continue_final_message": True, "add_generation_prompt": False}  # noqa: RUF012
    trusted_with_none = False


class LlamaCpp(Server):
    continuation = {}  # noqa: RUF012
    may_echo_prefix = True
    trusted_with_none = False
    forces_calls = False

    async def inspect(self) -> None:
        meta = self._card.get("meta") or {}
        properties: Json = {}
        with suppress(openai.APIStatusError):
            properties = await self._get("/props")
        slot = properties.get("default_generation_settings") or {}
        self.context_length = meta.get("n_ctx") or slot.get("n_ctx") or ASSUMED_CONTEXT
        self.parameter_count = meta.get("n_params", 0)
        # The server drops what the model's template does not render, so that is written as text.
        abilities = properties.get("chat_template_caps", {})
        if abilities.get("supports_tool_calls") is False:
            teaches_calls = abilities.get("supports_tools") and OPEN in properties.get("chat_template", "")
            self.tool_format = Hermes(template_shows_calls=False) if teaches_calls else Plain()

    async def count(self, conversation: Conversation, options: Json) -> int | None:
        with suppress(openai.APIStatusError, KeyError):
            body = {"model": self.model, **conversation_body(conversation), **options}
            prompt = (await self._post("/apply-template", body))["prompt"]
            counted = await self._post("/tokenize", {"model": self.model, "content": prompt, "add_special": True})
            return len(counted["tokens"])
        return None


class Ollama(Server):
    trusted_with_none = False
    forces_calls = False

    async def inspect(self) -> None:
        """The context is the server's choice, and is known only once it has loaded the model."""
        await self._post("/api/generate", {"model": self.model, "stream": False})
        for loaded in (await self._get("/api/ps")).get("models", []):
            if loaded.get("name") == self._card["id"]:
                self.context_length = loaded.get("context_length") or self.context_length
                break
        else:
            raise MeshError(Reason.UNAVAILABLE, f"Ollama did not keep {self.model} loaded.", "Check OLLAMA_KEEP_ALIVE.")
        details = await self._post("/api/show", {"model": self.model})
        self.parameter_count = details.get("model_info", {}).get("general.parameter_count", 0)
        if "tools" not in details.get("capabilities", ["tools"]):
            self.tool_format = Plain()

    def thinking_options(self, thinking: bool) -> Json:
        return {} if thinking else {"reasoning_effort": "none"}

    async def count(self, conversation: Conversation, options: Json) -> int | None:
        return None

    async def require_fit(self, conversation: Conversation, context_length: int) -> None:
        """Only Ollama's own route can refuse to cut. It caches the prompt, which is then not read again."""
        body = {"messages": conversation.messages, "tools": [tool.as_function() for tool in conversation.tools]}
        # A token is at least a byte, and half of the context is left for what the template adds.
        if len(json.dumps(body, ensure_ascii=False).encode()) > min(context_length, self.context_length) // 2:
            trial = {"model": self.model, "stream": False, "truncate": False, "options": {"num_predict": 1}}
            await self._post("/api/chat", trial | body)


async def identify(client: openai.AsyncOpenAI, model: str) -> Server:
    """`model` is empty to take the first that the server lists."""
    cards: dict[str, Json] = {}
    with suppress(openai.NotFoundError):
        cards = {card.id: card.to_dict(warnings=False) async for card in client.models.list()}
    model = model or next(iter(cards), "")
    if not model:
        raise MeshError(Reason.NO_MODEL, f"{client.base_url} lists no model.", "Set NIGHTMESH_MODEL.")
    card = cards.get(model) or cards.get(f"{model}:latest") or {}
    if not card and len(cards) == 1 and next(iter(cards.values())).get("owned_by") == "llamacpp":
        [card] = cards.values()  # llama-server answers to any name
    kind = {"vllm": Vllm, "llamacpp": LlamaCpp}.get(card.get("owned_by", ""), Server)
    if kind is Server and ":" in card.get("id", "") and await _is_ollama(client):
        kind = Ollama
    server = kind(client, model, card)
    await server.inspect()
    return server


async def _is_ollama(client: openai.AsyncOpenAI) -> bool:
    """Its models' names have a tag after a colon, but so do some others'."""
    with suppress(openai.APIStatusError):
        return "models" in _as_object(await client.get(_root_url(client) + "/api/ps", cast_to=object))
    return False


def _root_url(client: openai.AsyncOpenAI) -> str:
    return str(client.base_url).rstrip("/").removesuffix("/v1")


def _as_object(answer: Any) -> Json:
    return answer if isinstance(answer, dict) else {}
