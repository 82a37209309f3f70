"""`nightmesh mcp`."""

from importlib.util import find_spec

from nightmesh.cli.output import User
from nightmesh.core.errors import MeshError, Reason
from nightmesh.sdk.mesh import connect


def mcp(user: User) -> None:
    """Offer memory and runs to an MCP client, on standard input and output."""
    if not find_spec("mcp"):
        raise MeshError(Reason.START_FAILED, "The MCP SDK is not installed.", "In a clone, run `pip install '.[mcp]'`.")
    from nightmesh.cli.mcp_server import server_for

    with connect() as mesh:
        server_for(mesh, user).run()
