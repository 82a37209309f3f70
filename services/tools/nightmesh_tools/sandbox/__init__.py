"""Choosing the strongest sandbox that works on this machine. With none, the service does not start."""

import shutil
import sys

from nightmesh.core.errors import MeshError, Reason
from nightmesh_tools.sandbox.runner import Runner
from nightmesh_tools.sandbox.tier import Tier, Unconfined
from nightmesh_tools.settings import ToolsSettings

INSTALL_HINT = (
    "Install bubblewrap (`sudo apt install bubblewrap`), or use Linux 6.2 or later. Both need libseccomp. "
    "To let the model's commands run with all of your rights, set NIGHTMESH_SANDBOX=none."
)


async def choose_sandbox(settings: ToolsSettings) -> Runner:
    problems = []
    names = ("bubblewrap", "landlock") if settings.sandbox == "auto" else (settings.sandbox,)
    for name in names:
        try:
            runner = Runner(_tier(name), settings)
            await runner.probe()
        except OSError as error:
            problems.append(f"{name}: {error}")
        else:
            return runner
    raise MeshError(Reason.NO_SANDBOX, f"No sandbox works here ({'; '.join(problems)}).", INSTALL_HINT)


def _tier(name: str) -> Tier:
    if name == "none":
        return Unconfined()
    if sys.platform != "linux":
        raise OSError("it needs Linux")
    try:
        from nightmesh_tools.sandbox.bubblewrap import Bubblewrap
        from nightmesh_tools.sandbox.landlock import Landlock
    except RuntimeError as error:  # pyseccomp looks for libseccomp on import
        raise OSError(str(error)) from error
    if name == "landlock":
        return Landlock()
    if not (program := shutil.which("bwrap")):
        raise OSError("it is not installed")
    return Bubblewrap(program)
