"""Logs, traces and metrics. None of them carries a user's id or text."""

import logging
import sys
from collections.abc import Iterable
from typing import TypeVar

import structlog
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from prometheus_client import Counter, Histogram, start_http_server
from structlog.typing import EventDict, WrappedLogger

# Closer together where turns lie, since a percentile is only known to within its bucket.
LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 20, 30, 60, 120, 300)

Labelled = TypeVar("Labelled", Counter, Histogram)

tracer = trace.get_tracer("nightmesh")


def from_zero(metric: Labelled, labels: Iterable[str]) -> Labelled:
    """Creates each label's series at zero. Prometheus's `rate` would miss the first count of a new series."""
    for label in labels:
        metric.labels(label)
    return metric


def current_trace_id() -> str:
    context = trace.get_current_span().get_span_context()
    return trace.format_trace_id(context.trace_id) if context.is_valid else ""


def exemplar() -> dict[str, str] | None:
    trace_id = current_trace_id()
    return {"trace_id": trace_id} if trace_id else None


def configure_logs(service: str, level: str) -> None:
    def add_origin(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
        event = {"service": service, **event}
        if trace_id := current_trace_id():
            event["trace_id"] = trace_id
        return event

    # A handler drops a line that it cannot write, so a full disk does not fail the work that logs it.
    logger = logging.Logger(service)
    logger.addHandler(logging.StreamHandler(sys.stderr))
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            add_origin,
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(ensure_ascii=False),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=lambda *_: logger,
    )


def configure_traces(service: str, otlp_endpoint: str | None) -> None:
    provider = TracerProvider(resource=Resource.create({"service.name": f"nightmesh-{service}"}))
    if otlp_endpoint:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(otlp_endpoint, timeout=3)))
    trace.set_tracer_provider(provider)


def serve_metrics(listen: str) -> None:
    host, _, port = listen.rpartition(":")
    start_http_server(int(port), host.strip("[]"))
