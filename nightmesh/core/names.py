"""Names that the harness, the tools service and the command line must read alike."""

import re

# Valid as the name of a branch, a folder and a Redis key, in any script.
RUN_NAME = r"(?!.*\.lock$)(?!.{49})\w[\w-]*(\.[\w-]+)*"


def branch_of(run: str) -> str:
    return f"nightmesh/{run}"


def is_git_url(source: str) -> bool:
    return re.match(r"(https?|ssh|git)://\w|\w[\w.-]*@\w[\w.-]*:", source) is not None
