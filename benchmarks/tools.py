"""What a command costs over a bare bubblewrap launch, and what a huge listing or output costs the service.

python -m benchmarks.tools
"""

import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import psutil

from benchmarks.load.common import milliseconds
from nightmesh.testing.local_mesh import LocalMesh, local_mesh
from nightmesh.v1 import tools_pb2 as pb

BARE = "bwrap --unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev /bin/sh -c"
# Starting Python is mostly opening files, and under Landlock each of those calls goes by the supervisor.
COMMANDS = {
    "an empty command": ("true", 300),
    "Python with many imports": ("/usr/bin/python3 -c 'import asyncio, email.message, http.server, unittest'", 30),
}


def compare_with_bare_launch(shell: Callable[[str], None]) -> None:
    for name, (command, rounds) in COMMANDS.items():
        bare = partial(subprocess.run, [*BARE.split(), command], check=True)
        pairs = [(milliseconds(bare), milliseconds(partial(shell, command))) for _ in range(rounds)]
        theirs, ours = map(median, zip(*pairs, strict=True))
        print(f"  {name}: run_shell {ours:.1f} ms, bare bubblewrap {theirs:.1f} ms, ratio {ours / theirs:.2f}")


def beside(mesh: LocalMesh, name: str, heavy: Callable[[], object], light: Callable[[], object]) -> None:
    """What a heavy call costs, and how long a light one takes meanwhile."""
    service = psutil.Process(mesh.services()["tools"]["pid"])
    idle = median(milliseconds(light) for _ in range(50))
    before = peak = service.memory_info().rss
    waits = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(milliseconds, heavy)
        while not running.done():
            waits.append(milliseconds(light))
            peak = max(peak, service.memory_info().rss)
    print(
        f"  {name}: {running.result():.0f} ms, {(peak - before) / 2**20:+.1f} MiB; another call meanwhile took "
        f"{median(waits):.1f} ms, at worst {max(waits):.1f} ({idle:.1f} when idle)"
    )


def measure(tier: str) -> None:
    print(f"{tier}:")
    with local_mesh(ENGINE="none", SANDBOX=tier) as mesh:
        folder = mesh.folder / "work/many"
        folder.mkdir(parents=True)
        send = mesh.client.tools.send
        workspace = mesh.client.tools.open(folder.parent, write=True)

        def shell(command: str) -> None:
            assert send(pb.RunShellRequest(workspace=workspace, command=command)).result.exit_code == 0

        compare_with_bare_launch(shell)
        for number in range(100_000):
            (folder / f"file-{number}").touch()
        light = partial(send, pb.DiskSpaceRequest(workspace=workspace))
        beside(mesh, "100,000 files", partial(send, pb.ListFilesRequest(workspace=workspace, recursive=True)), light)
        beside(mesh, "200 MB of output", partial(shell, "yes | head -c 200000000"), light)


if __name__ == "__main__":
    for tier_name in ("bubblewrap", "landlock"):
        measure(tier_name)
