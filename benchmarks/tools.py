"""What a command costs over a bare bubblewrap launch, and what a huge listing or output costs the service."""

import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import psutil

from benchmarks.load.common import milliseconds
from nightmesh.testing.local_mesh import LocalMesh, local_mesh
from nightmesh.v1 import tools_pb2 as pb

BARE = "bwrap --unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev /bin/sh -c true"
ROUNDS = 300


def beside(mesh: LocalMesh, name: str, heavy: Callable[[], object], light: Callable[[], object]) -> None:
    service = psutil.Process(mesh.services()["tools"]["pid"])
    idle, before = median(milliseconds(light) for _ in range(50)), service.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        running, waits, peak = pool.submit(milliseconds, heavy), [], before
        while not running.done():
            waits.append(milliseconds(light))
            peak = max(peak, service.memory_info().rss)
    print(
        f"  {name}: {running.result():.0f} ms, {(peak - before) / 2**20:+.1f} MiB; another call meanwhile took "
        f"{median(waits):.1f} ms, at worst {max(waits):.1f} ({idle:.1f} when idle)"
    )


def measure(tier: str) -> None:
    with local_mesh(ENGINE="none", SANDBOX=tier) as mesh:
        (folder := mesh.folder / "work/many").mkdir(parents=True)
        send, workspace = mesh.client.tools.send, mesh.client.tools.open(folder.parent, write=True)

        def shell(command: str) -> None:
            assert send(pb.RunShellRequest(workspace=workspace, command=command)).result.exit_code == 0

        bare = partial(subprocess.run, BARE.split(), check=True)
        pairs = [(milliseconds(bare), milliseconds(partial(shell, "true"))) for _ in range(ROUNDS)]
        theirs, ours = map(median, zip(*pairs, strict=True))
        print(f"{tier}: run_shell {ours:.1f} ms, bare bubblewrap {theirs:.1f} ms, ratio {ours / theirs:.2f}")
        for number in range(100_000):
            (folder / f"file-{number}").touch()
        light = partial(send, pb.DiskSpaceRequest(workspace=workspace))
        beside(mesh, "100,000 files", partial(send, pb.ListFilesRequest(workspace=workspace, recursive=True)), light)
        beside(mesh, "200 MB of output", partial(shell, "yes | head -c 200000000"), light)


if __name__ == "__main__":
    for name in ("bubblewrap", "landlock"):
        measure(name)
