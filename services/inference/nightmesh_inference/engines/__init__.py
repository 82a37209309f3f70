"""The engines. To add one, write a module with an `open_engine`, and list it here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EngineEntry:
    # Imported only once it is chosen, since most are heavy.
    module: str
    # Whether the model's weights are downloaded and loaded on this machine.
    is_local: bool = False
    # The package that it cannot run without, and the extra of ours that installs it.
    package: str | None = None
    extra: str = "local"


ENGINES = {
    "llamacpp": EngineEntry("nightmesh_inference.engines.llamacpp.runtime", is_local=True, package="llama_cpp"),
    "vllm": EngineEntry("nightmesh_inference.engines.vllm.startup", is_local=True, package="vllm", extra="vllm"),
    "torch": EngineEntry("nightmesh_inference.engines.torch", is_local=True, package="torch"),
    "openai": EngineEntry("nightmesh_inference.engines.upstream.engine"),
    "none": EngineEntry("nightmesh_inference.engines.none"),
}
