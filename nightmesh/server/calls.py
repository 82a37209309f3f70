"""What gRPC and HTTP calls share: the deadline, a span, a metric and the error table."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import grpc
import structlog
from opentelemetry import propagate, trace
from prometheus_client import Histogram

from nightmesh.core.errors import SEE_LOGS, MeshError, Reason
from nightmesh.server.telemetry import LATENCY_BUCKETS, current_trace_id, exemplar, tracer

RPC_SECONDS = Histogram(
    "nightmesh_rpc_seconds", "Time to serve a call.", ["service", "method", "code"], buckets=LATENCY_BUCKETS
)

# On the monotonic clock; downstream calls inherit it.
deadline: ContextVar[float | None] = ContextVar("deadline", default=None)
log = structlog.get_logger()


@contextmanager
def observed_call(name: str, headers: Mapping[str, str], seconds_left: float | None = None) -> Iterator[None]:
    """`name` is service/method. Whatever fails inside leaves as a MeshError."""
    service, method = name.split("/")
    started = time.monotonic()
    code = grpc.StatusCode.OK
    deadline.set(None if seconds_left is None else started + seconds_left)
    with tracer.start_as_current_span(
        name,
        propagate.extract(headers),
        trace.SpanKind.SERVER,
        {"rpc.system": "grpc", "rpc.service": service, "rpc.method": method},
        record_exception=False,  # an error's message may quote the user
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except asyncio.CancelledError:
            late = seconds_left is not None and time.monotonic() - started >= seconds_left - 0.05
            code = grpc.StatusCode.DEADLINE_EXCEEDED if late else grpc.StatusCode.CANCELLED
            raise
        except Exception as failure:
            error = _explained(failure)
            code = error.reason.code
            span.set_status(trace.StatusCode.ERROR, error.reason)
            log.info("call failed", method=method, reason=error.reason)
            raise error from None
        finally:
            span.set_attribute("rpc.grpc.status_code", code.value[0])
            RPC_SECONDS.labels(service, method, code.name).observe(time.monotonic() - started, exemplar())


def _explained(failure: Exception) -> MeshError:
    if isinstance(failure, MeshError):
        return failure
    log.error("unexpected error", exc_info=failure)
    return MeshError(Reason.INTERNAL, f"{type(failure).__name__} in trace {current_trace_id()}.", SEE_LOGS)
