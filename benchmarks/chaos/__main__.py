"""`make chaos`. The seed fixes the faults and their order; what each one interrupts varies."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import psutil

from benchmarks.chaos import checker
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.faults import dealt, faults_of
from benchmarks.chaos.planted import BUGS
from benchmarks.chaos.workload import Workload, model
from nightmesh.testing.scripted_model import Upstream
from nightmesh.testing.waiting import eventually

# Namespaces of its own give it a disk to fill, and end whatever it leaves behind.
UNSHARE = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
SWEEP_SECONDS = 5


def trial(back_end: str, count: int, seed: int, only: str = "", bug: str = "") -> list[checker.Finding]:
    chance = random.Random(seed)
    struck = Counter[str]()
    with _small_disk() as disk, Upstream(model) as upstream:
        cluster = Cluster(disk, back_end, upstream.url, bug)
        cluster.heal()
        workload = Workload(cluster)
        witness = workload.witness
        faults = faults_of(cluster)
        for name in islice(dealt([name for name in faults if name.startswith(only)], chance), count):
            _wait_for_progress(cluster, workload)
            time.sleep(chance.random() / 2)
            print(f"  {struck.total() + 1}. {name}", file=sys.stderr)
            faults[name](chance)
            cluster.heal()
            struck[name.partition(":")[0]] += 1
        workload.finish()
        time.sleep(SWEEP_SECONDS)
        cluster.stop()
        time.sleep(1)
        findings = list(checker.check_processes())
        findings += [(checker.GAVE_UP, f"{name} died") for name in cluster.unprovoked_deaths]
        findings += checker.check(witness, _stored(cluster), cluster.repository)
        if findings and not bug:
            print(f"The state and the logs are in {shutil.copytree(disk, f'{disk}-kept', symlinks=True)}")
    greens = sum(reports[-1].greens for reports in witness.reports.values())
    writes = len(witness.records) + len(witness.turns)
    print(f"{back_end}: {struck.total()} faults: {dict(struck.most_common())}")
    print(
        f"  {len(witness.reports)} runs, {greens} green points, {writes} writes and {len(witness.forgotten)} erasures"
    )
    print(f"  Findings: {len(findings)}")
    return findings


def _wait_for_progress(cluster: Cluster, workload: Workload) -> None:
    calls = cluster.tripwire.calls
    writes = len(workload.witness.records)
    eventually(lambda: cluster.tripwire.calls > calls and len(workload.witness.records) > writes, 180)


def _stored(cluster: Cluster) -> checker.Stored:
    if not cluster.redis:
        return checker.read_sqlite(cluster.disk / "home/state")
    with cluster.redis:
        return checker.read_redis(cluster.redis.client)


@contextmanager
def _small_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="chaos-") as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "chaos", folder], check=True)
        try:
            yield Path(folder)
        finally:
            for process in psutil.Process().children(recursive=True):
                process.kill()
            subprocess.run(["umount", "--lazy", folder], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["sqlite", "redis", *BUGS], help="Back ends, and bugs to plant.")
    parser.add_argument("--faults", type=int, default=100, help="For each back end.")
    parser.add_argument("--only", default="", help="The start of the faults' names, such as `kill`.")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    failures = 0
    for part in options.parts:
        if bug := BUGS.get(part):
            kinds = {kind for kind, _ in trial("sqlite", 3, options.seed, bug.fault, part)}
            print(f"The planted bug {part} was {'caught' if bug.finding in kinds else 'MISSED'}: {sorted(kinds)}")
            if bug.finding not in kinds:
                failures += 1
        else:
            for finding in trial(part, options.faults, options.seed, options.only):
                print(*finding, sep=": ")
                failures += 1
    sys.exit(bool(failures))


if __name__ == "__main__":
    if os.getpid() != 1:
        os.execvp("unshare", [*UNSHARE, sys.executable, "-u", "-m", "benchmarks.chaos", *sys.argv[1:]])
    main()
