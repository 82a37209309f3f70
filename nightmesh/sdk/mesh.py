"""Connecting to a mesh."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.settings import SERVICES, ClientSettings, load_settings
from nightmesh.core.tls import Tls
from nightmesh.sdk import backup
from nightmesh.sdk.harness import HarnessClient
from nightmesh.sdk.home import Home
from nightmesh.sdk.inference import InferenceClient
from nightmesh.sdk.memory import MemoryClient
from nightmesh.sdk.profile import read_profile
from nightmesh.sdk.tokens import TokensClient
from nightmesh.sdk.tools import ToolsClient
from nightmesh.sdk.transport import Transport


class Mesh:
    def __init__(
        self, addresses: Mapping[Any, str], token: str, timeout: float | None = None, tls: Tls | None = None
    ) -> None:
        if missing := [service for service in SERVICES if service not in addresses]:
            raise MeshError(Reason.BAD_SETTING, f"{missing[0]} has no address.", "Give one for each service.")
        self._transports = {str(service): Transport(addresses[service], token, timeout, tls) for service in SERVICES}
        self.inference = InferenceClient(self._transports["inference"])
        self.memory = MemoryClient(self._transports["memory"])
        self.tools = ToolsClient(self._transports["tools"])
        self.harness = HarnessClient(self._transports["harness"])
        self.tokens = TokensClient(self._transports)

    def back_up(self, path: str | os.PathLike[str]) -> dict[str, int]:
        """Returns how many spaces each store had."""
        return backup.back_up(self._transports, path)

    def restore(self, path: str | os.PathLike[str]) -> dict[str, int]:
        """The whole file is checked against the mesh before anything is written."""
        return backup.restore(self._transports, path)

    def close(self) -> None:
        for transport in self._transports.values():
            transport.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    address: str | Mapping[str, str] | None = None,
    token: str | None = None,
    *,
    home: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    tls: Tls | None = None,
) -> Mesh:
    """Connect to `address`: one that routes to all four services, or one for each.

    Without one, to the mesh that `nightmesh login` saved in `home`, or else to the local mesh there.
    The settings stand in for any argument. `timeout` is the deadline of every call, in seconds.
    """
    settings = load_settings(ClientSettings)
    if address := address or (None if home else settings.address):
        if not (token := token or settings.plain_token):
            raise MeshError(Reason.BAD_TOKEN, "An address needs a token.", "Pass `token`, or set NIGHTMESH_TOKEN.")
        addresses = dict.fromkeys(SERVICES, address) if isinstance(address, str) else address
        return Mesh(addresses, token, timeout, tls or settings)
    local = Home(Path(home).expanduser() if home else settings.home)
    if profile := read_profile(local.folder):
        return Mesh(profile.addresses, token or profile.token, timeout, tls or profile)
    started = {service: process.address for service, process in local.read_processes().items()}
    if len(started) < len(SERVICES):
        raise MeshError(Reason.UNAVAILABLE, f"No mesh has been started in {local.folder}.", "Run `nightmesh up`.")
    return Mesh(started, token or local.read_token(), timeout)
