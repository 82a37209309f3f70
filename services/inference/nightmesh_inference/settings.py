"""The inference service's settings."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from nightmesh.core.settings import PREFIX, Url
from nightmesh.server.settings import ServerSettings
from nightmesh_inference.engines import ENGINES

CPU_MODEL = "HuggingFaceTB/SmolLM3-3B"
GPU_MODEL = "Qwen/Qwen3.5-4B"


def has_gpu() -> bool:
    return shutil.which("nvidia-smi") is not None and any(Path("/dev").glob("nvidia[0-9]*"))


def _default_engine() -> str:
    if has_gpu() and find_spec("vllm"):
        return "vllm"
    return "llamacpp" if find_spec("llama_cpp") else "torch"


class InferenceSettings(ServerSettings):
    engine: str = Field(default_factory=_default_engine)
    model: str = ""
    upstream_url: Url | None = None
    upstream_key: SecretStr | None = None
    dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto"
    quantization: str | None = None
    context_length: int | None = Field(default=None, ge=256)
    gpu_memory_share: float = Field(default=0.85, gt=0, le=1)
    max_sequences: int | None = Field(default=None, ge=1)
    tensor_parallel: int = Field(default=1, ge=1)
    enforce_eager: bool = False
    threads: int | None = Field(default=None, ge=1)
    model_timeout_seconds: float = Field(default=300, gt=0)
    queue_depth: int = Field(default=256, ge=1)
    thinking: bool = False
    grammar: bool = True

    @field_validator("engine")
    @classmethod
    def _check_engine(cls, engine: str) -> str:
        if engine not in ENGINES:
            raise ValueError(f"it must be one of {', '.join(map(repr, ENGINES))}")
        return engine

    @model_validator(mode="after")
    def _choose_model(self) -> Self:
        if self.engine == "openai" and not self.upstream_url:
            raise ValueError(f"the openai engine needs {PREFIX}UPSTREAM_URL, such as http://localhost:8000/v1")
        if not self.model and ENGINES[self.engine].is_local:
            self.model = GPU_MODEL if self.engine == "vllm" and has_gpu() else CPU_MODEL
        return self
