"""Starting the tools service."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog
from prometheus_client import Gauge

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.plain import enum_word
from nightmesh.server.server import Host
from nightmesh.v1.tools_pb2 import Sandbox
from nightmesh.v1.tools_pb2_grpc import add_ToolsServiceServicer_to_server
from nightmesh_tools.api.servicer import ToolsServicer
from nightmesh_tools.sandbox import choose_sandbox
from nightmesh_tools.settings import ToolsSettings
from nightmesh_tools.workspaces.registry import Workspaces
from nightmesh_tools.workspaces.removal import remove_tree

SANDBOX = Gauge("nightmesh_sandbox", "1 for the sandbox tier in use.", ["tier"])


@asynccontextmanager
async def lifespan(host: Host[ToolsSettings]) -> AsyncIterator[None]:
    if not shutil.which("git"):
        raise MeshError(Reason.START_FAILED, "git is not installed.", "Run `sudo apt install git`.")
    home = host.settings.home
    for left_by_a_crash in (*home.glob("scratch/*"), *home.glob("workspaces/.deleted-*")):
        remove_tree(left_by_a_crash)
    runner = await choose_sandbox(host.settings)
    tier = enum_word(Sandbox.DESCRIPTOR, runner.tier.kind)
    SANDBOX.labels(tier).set(1)
    structlog.get_logger().info("sandbox chosen", tier=tier)
    add_ToolsServiceServicer_to_server(ToolsServicer(Workspaces(host.settings), runner), host.server)
    yield
