"""The settings that every service has."""

from typing import Literal

from pydantic import Field, SecretStr

from nightmesh.core.settings import CommonSettings, Keys, Url


class ServerSettings(CommonSettings):
    token_keys: Keys = Field(default_factory=list)
    service_token: SecretStr | None = None
    listen: str = Field(default="127.0.0.1:0", pattern=r":\d+$")
    metrics_listen: str = Field(default="127.0.0.1:0", pattern=r":\d+$")
    health_listen: str | None = Field(default=None, pattern=r":\d+$")
    drain_seconds: float = Field(default=5, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    otlp_endpoint: Url | None = None
