"""`python -m benchmarks.load [crowd] [fairness] [growth] [refusals] [--plots FOLDER]`."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from benchmarks.load import crowd, growth, refusals
from benchmarks.load.common import model
from benchmarks.load.plots import plotting
from nightmesh.testing.local_mesh import local_mesh
from nightmesh.testing.scripted_model import Upstream

PARTS = {"crowd": crowd.crowd, "fairness": crowd.fairness, "growth": growth.growth}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=[*PARTS, "refusals"])
parser.add_argument("--plots", type=Path, help="Draw the dashboards here. It needs `prometheus` on the PATH.")
options = parser.parse_args()
parts = options.parts
for name in (part for part in parts if part in PARTS):
    with Upstream(model) as upstream, local_mesh(ENGINE="openai", UPSTREAM_URL=upstream.url, LEASE_SECONDS=10) as mesh:
        print(f"{name}:")
        with plotting(mesh, options.plots / name) if options.plots else nullcontext():
            PARTS[name](mesh)
if "refusals" in parts:
    refusals.refusals()
