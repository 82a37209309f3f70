"""Getting the chosen engine's model onto this machine, in the form that the engine loads."""

from importlib.util import find_spec

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.hub import fetch_model
from nightmesh_inference.engines import ENGINES
from nightmesh_inference.settings import InferenceSettings


def is_installed(engine: str) -> bool:
    package = ENGINES[engine].package
    return package is None or find_spec(package) is not None


def prepare_engine(settings: InferenceSettings) -> str:
    """Downloads and converts the model if need be, and returns the name of the engine that will serve it."""
    engine = settings.engine
    if not is_installed(engine):
        hint = f"Run `pip install '.[{ENGINES[engine].extra}]'` in the clone."
        raise MeshError(Reason.START_FAILED, f"The {engine} engine is not installed.", hint)
    if not ENGINES[engine].is_local:
        return engine
    folder = fetch_model(settings.model)
    if not (folder / "config.json").exists():
        hint = "Give a model in transformers' format. For a GGUF file, run llama-server with NIGHTMESH_ENGINE=openai."
        raise MeshError(Reason.NO_MODEL, f"{settings.model} has no config.json.", hint)
    if engine != "llamacpp":
        return engine

    from nightmesh_inference.engines.llamacpp.architectures import Architecture
    from nightmesh_inference.engines.llamacpp.conversion import converted

    unsupported = Architecture.of(folder).unsupported
    if unsupported is None:
        converted(folder, settings.quantization)
        return engine
    if "engine" not in settings.model_fields_set:
        return "torch"
    hint = "Set NIGHTMESH_ENGINE=torch, or serve a GGUF file of it with llama-server and NIGHTMESH_ENGINE=openai."
    raise MeshError(Reason.NO_MODEL, f"The llamacpp engine cannot convert {settings.model}: {unsupported}.", hint)
