"""What every service shares: the server, its interceptor, telemetry, paging and downstream channels."""

from typing import Any, TypeAlias

import grpc

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
