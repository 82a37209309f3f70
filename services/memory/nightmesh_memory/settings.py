"""The memory service's settings."""

from nightmesh.core.settings import StoreSettings
from nightmesh.server.settings import ServerSettings


class MemorySettings(ServerSettings, StoreSettings):
    encoder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    judge: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    reviewer: str = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
    inference_address: str = ""
