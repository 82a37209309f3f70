"""Telling an address that the user chose that a run has ended."""

import asyncio

import httpx
import structlog

from nightmesh.core.plain import as_plain
from nightmesh.v1.harness_pb2 import Report

WAITS_SECONDS = (0, 2, 10)


async def post_report(url: str, report: Report) -> None:
    async with httpx.AsyncClient(timeout=10) as client:
        for wait in WAITS_SECONDS:
            await asyncio.sleep(wait)
            try:
                (await client.post(url, json=as_plain(report))).raise_for_status()
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                # Only the kind: a webhook's address is often its secret.
                structlog.get_logger().warning("the webhook failed", error=type(error).__name__)
            else:
                return
