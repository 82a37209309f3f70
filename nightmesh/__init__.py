"""The Nightmesh SDK: `nightmesh.connect()` gives a client for all four services."""

import importlib
from typing import TYPE_CHECKING, Any

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.tls import Tls

if TYPE_CHECKING:
    from nightmesh.sdk.mesh import Mesh, connect

__all__ = ["Mesh", "MeshError", "Reason", "Tls", "connect"]


def __getattr__(name: str) -> Any:
    """The services import this package too, and have no use for the SDK."""
    if name in __all__:
        return getattr(importlib.import_module("nightmesh.sdk.mesh"), name)
    raise AttributeError(f"module 'nightmesh' has no attribute {name!r}")
