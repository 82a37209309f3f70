"""The harness's settings."""

from pydantic import Field

from nightmesh.core.settings import Addresses, StoreSettings
from nightmesh.server.settings import ServerSettings


class HarnessSettings(ServerSettings, StoreSettings):
    inference_address: str = ""
    memory_address: str = ""
    tools_address: Addresses = Field(default_factory=list)
    http_listen: str = Field(default="127.0.0.1:0", pattern=r":\d+$")
    default_user: str = ""
    passage_tokens: int = Field(default=800, ge=100)
    tool_budget: int = Field(default=6, ge=1)
    repeat_limit: int = Field(default=2, ge=1)
    reply_tokens: int = Field(default=2048, ge=16)
    sweep_seconds: float = Field(default=10, gt=0)
    lease_seconds: float = Field(default=10, ge=1, le=25)
