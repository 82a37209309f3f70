"""Prints the sandbox tier that the service would use, or why there is none."""

import asyncio
import sys

from nightmesh.core.errors import MeshError
from nightmesh.core.plain import enum_word
from nightmesh.core.settings import load_settings
from nightmesh.v1.tools_pb2 import Sandbox
from nightmesh_tools.sandbox import choose_sandbox
from nightmesh_tools.settings import ToolsSettings

if __name__ == "__main__":
    try:
        print(enum_word(Sandbox.DESCRIPTOR, asyncio.run(choose_sandbox(load_settings(ToolsSettings))).tier.kind))
    except MeshError as error:
        sys.exit(str(error))
