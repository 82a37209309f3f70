"""Model families whose replies the local engines cannot read. They are refused at start, by name."""

from nightmesh.core.errors import MeshError, Reason

HINT = "Serve it with `vllm serve`, llama-server or Ollama, which have its parser, and set NIGHTMESH_ENGINE=openai."

# A family is known by a marker in its chat template. These wrap reasoning or the answer in markers of their own.
UNREADABLE = {
    "<|channel|>": "gpt-oss",
    "<|START_RESPONSE|>": "Command",
    "<seed:think>": "Seed-OSS",
    "[THINK]": "Mistral's reasoning models",
    "[BEGIN FINAL RESPONSE]": "Apriel",
    "<mm:think>": "MiniMax-M3",
    "<ifm|think": "K2-Horizon",
}
# These do so only while they think.
UNREADABLE_WHILE_THINKING = {"<|channel>": "Gemma 4", "<|inner_prefix|>": "Apertus"}


def require_readable(template: str, *, thinking: bool) -> None:
    for marker, family in UNREADABLE.items():
        if marker in template:
            raise unreadable(family, f"they hold markers such as {marker}")
    for marker, family in UNREADABLE_WHILE_THINKING.items():
        if thinking and marker in template:
            message = f"The reasoning of {family} cannot be read by a local engine."
            raise MeshError(Reason.NO_MODEL, message, f"Unset NIGHTMESH_THINKING. Or: {HINT}")


def unreadable(name: str, why: str) -> MeshError:
    return MeshError(Reason.NO_MODEL, f"The replies of {name} cannot be read by a local engine: {why}.", HINT)
