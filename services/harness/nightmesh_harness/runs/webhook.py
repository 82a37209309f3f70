"""Telling an address that the user chose that a run has ended."""

import httpx
import structlog
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_chain, wait_fixed

from nightmesh.core.plain import as_plain
from nightmesh.v1.harness_pb2 import Report

TIMEOUT_SECONDS = 10


async def post_report(url: str, report: Report) -> None:
    try:
        await _post(url, report)
    except Exception as error:
        # Only the kind: a webhook's address is often its secret.
        structlog.get_logger().warning("the webhook failed", error=type(error).__name__)


@retry(
    retry=retry_if_exception_type(httpx.HTTPError),
    wait=wait_chain(wait_fixed(2), wait_fixed(10)),
    stop=stop_after_attempt(3),
    reraise=True,
)
async def _post(url: str, report: Report) -> None:
    # Streamed, so that the answer's body is never read, however long it is.
    async with (
        httpx.AsyncClient(timeout=TIMEOUT_SECONDS) as client,
        client.stream("POST", url, json=as_plain(report)) as response,
    ):
        response.raise_for_status()
