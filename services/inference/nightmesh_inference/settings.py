"""The inference service's settings."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from nightmesh.core.settings import PREFIX, Url
from nightmesh.server.settings import ServerSettings

CPU_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
GPU_MODEL = "Qwen/Qwen3.5-4B"

Engine = Literal["vllm", "torch", "openai", "none"]


def has_gpu() -> bool:
    return shutil.which("nvidia-smi") is not None and any(Path("/dev").glob("nvidia[0-9]*"))


def _default_engine() -> Engine:
    return "vllm" if has_gpu() and find_spec("vllm") else "torch"


class InferenceSettings(ServerSettings):
    engine: Engine = Field(default_factory=_default_engine)
    model: str = ""
    upstream_url: Url | None = None
    upstream_key: SecretStr | None = None
    dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto"
    quantization: str | None = None
    context_length: int | None = Field(default=None, ge=256)
    gpu_memory_share: float = Field(default=0.85, gt=0, le=1)
    tensor_parallel: int = Field(default=1, ge=1)
    enforce_eager: bool = False
    queue_depth: int = Field(default=256, ge=1)
    thinking: bool = False
    grammar: bool = True

    @model_validator(mode="after")
    def _choose_model(self) -> Self:
        if self.engine == "openai" and not self.upstream_url:
            raise ValueError(f"the openai engine needs {PREFIX}UPSTREAM_URL, such as http://localhost:8000/v1")
        if not self.model and self.engine in ("vllm", "torch"):
            self.model = GPU_MODEL if self.engine == "vllm" and has_gpu() else CPU_MODEL
        return self
