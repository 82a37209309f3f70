"""The memory service's settings."""

import psutil
from pydantic import Field

from nightmesh.core.settings import StoreSettings
from nightmesh.server.settings import ServerSettings

# The networks are small. Left to itself, ONNX Runtime would start a thread for every core of a large node.
MAX_DEFAULT_THREADS = 4


def _default_threads() -> int:
    return min(psutil.cpu_count(logical=False) or 1, MAX_DEFAULT_THREADS)


class MemorySettings(ServerSettings, StoreSettings):
    encoder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    judge: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    reviewer: str = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
    router_threads: int = Field(default_factory=_default_threads, ge=1)
    inference_address: str = ""
