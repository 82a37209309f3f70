"""Starting vLLM, and finding the cause when it fails."""

import json
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

from nightmesh.core.hub import fetch_model
from nightmesh.server.background import in_background
from nightmesh.server.server import Host
from nightmesh_inference.engines.local import LocalEngine
from nightmesh_inference.engines.vllm.environment import configure_environment
from nightmesh_inference.engines.vllm.memory import start_failure
from nightmesh_inference.models.model import Model
from nightmesh_inference.settings import InferenceSettings


@asynccontextmanager
async def open_engine(host: Host[InferenceSettings]) -> AsyncIterator[LocalEngine]:
    settings = host.settings
    configure_environment()
    model = Model(fetch_model(settings.model), thinking=settings.thinking)
    with _error_log() as errors:
        from nightmesh_inference.engines.vllm.runtime import VllmRuntime

        try:
            runtime = VllmRuntime(model, settings)
        except (RuntimeError, ValueError) as error:
            raise start_failure(f"{errors.read_text(errors='replace')}\n{type(error).__name__}: {error}") from error

        async def end_with_engine_core() -> None:
            host.fail(await runtime.death())

        with closing(runtime):
            async with in_background(end_with_engine_core()):
                yield LocalEngine(settings, model, runtime)


@contextmanager
def _error_log() -> Iterator[Path]:
    """A file that gets a copy of the errors of vLLM's processes, unless the user has configured its logging."""
    with tempfile.TemporaryDirectory(prefix="nightmesh-vllm-") as folder:
        errors = Path(folder, "errors.log")
        errors.touch()
        if "VLLM_LOGGING_CONFIG_PATH" in os.environ:
            yield errors
            return
        level = os.environ.get("VLLM_LOGGING_LEVEL", "INFO").upper()
        handlers = {
            "console": {"class": "logging.StreamHandler"},
            "errors": {"class": "logging.FileHandler", "filename": str(errors), "level": "ERROR"},
        }
        loggers = {"vllm": {"handlers": list(handlers), "level": level, "propagate": False}}
        configuration = Path(folder, "logging.json")
        configuration.write_text(
            json.dumps({"version": 1, "disable_existing_loggers": False, "handlers": handlers, "loggers": loggers})
        )
        os.environ["VLLM_LOGGING_CONFIG_PATH"] = str(configuration)
        try:
            yield errors
        finally:
            del os.environ["VLLM_LOGGING_CONFIG_PATH"]
