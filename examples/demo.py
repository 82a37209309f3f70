"""What `make run` shows: a fact recalled in a new session, and a checklist worked to verified commits.

It uses a mesh of its own in a temporary folder, and stops it at the end.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

NIGHTMESH = Path(sys.executable).with_name("nightmesh")


def nightmesh(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    print(f"\n$ nightmesh {shlex.join(arguments)}", flush=True)
    return subprocess.run([NIGHTMESH, *arguments])


def example_repository(folder: Path) -> Path:
    repository = shutil.copytree(Path(__file__).with_name("textkit"), folder / "textkit")
    identity = ["-c", "user.name=Demo", "-c", "user.email=demo@localhost", "-c", "commit.gpgSign=false"]
    git = ["git", "-C", str(repository), *identity]
    for step in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Add the tests"]):
        subprocess.run([*git, *step], check=True)
    return repository


def main() -> None:
    folder = Path(tempfile.mkdtemp(prefix="nightmesh-demo-"))
    os.environ |= {"NIGHTMESH_HOME": str(folder / "home"), "NIGHTMESH_WORKSPACE_ROOTS": str(folder)}
    try:
        nightmesh("up").check_returncode()
        nightmesh("chat", "--session", "monday", "--say", "My locker code is 4417.").check_returncode()
        nightmesh("chat", "--session", "friday", "--say", "What is my locker code?").check_returncode()
        finished = nightmesh("run", str(example_repository(folder) / "task.yaml"))
    except subprocess.CalledProcessError:
        sys.exit(f"The demo stopped. `{NIGHTMESH} doctor` says what this machine lacks.")
    finally:
        nightmesh("down")
    print(f"\nFor a mesh of your own: source {NIGHTMESH.parent}/activate && nightmesh up && nightmesh chat")
    sys.exit(finished.returncode)


if __name__ == "__main__":
    main()
