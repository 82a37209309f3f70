"""What a local mesh needs from this machine, and the command that supplies each thing that is missing."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import requires

import psutil

from nightmesh.core.hub import find_model
from nightmesh.local.launcher import INSTALL_LOCAL, missing_modules, models_of
from nightmesh.local.settings import LocalSettings
from nightmesh_inference.engines import ENGINES
from nightmesh_inference.engines.selection import is_installed
from nightmesh_inference.settings import CPU_MODEL, has_gpu

GIB = 2**30
CPU_MODEL_MEMORY_GIB = 7
FREE_DISK_GIB = 5
# By major version of CUDA.
OLDEST_DRIVERS = {12: 525, 13: 580}


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str
    fix: str


def examine(settings: LocalSettings) -> Iterator[Finding]:
    missing = missing_modules()
    yield Finding("packages", not missing, f"missing {', '.join(missing)}" if missing else "installed", INSTALL_LOCAL)
    git = shutil.which("git")
    yield Finding("git", git is not None, git or "not installed", "sudo apt install git")
    yield _engine(settings)
    if settings.engine == "vllm" and has_gpu() and not missing:
        yield _driver()
    if not missing:
        yield _sandbox()
        for name in models_of(settings):
            found = find_model(name)
            yield Finding(name, found is not None, str(found or "not downloaded"), "nightmesh up")
    memory = psutil.virtual_memory().total / GIB
    enough = settings.model != CPU_MODEL or memory >= CPU_MODEL_MEMORY_GIB
    yield Finding("memory", enough, f"{memory:.0f} GiB", "export NIGHTMESH_MODEL=HuggingFaceTB/SmolLM2-360M-Instruct")
    nearest_folder = next(path for path in (settings.home, *settings.home.parents) if path.exists())
    free = shutil.disk_usage(nearest_folder).free / GIB
    yield Finding("disk", free >= FREE_DISK_GIB, f"{free:.0f} GiB free", "export NIGHTMESH_HOME=/a/larger/disk")


def _engine(settings: LocalSettings) -> Finding:
    engine = settings.engine
    if "engine" not in settings.model_fields_set:
        engine = "vllm" if has_gpu() else "llamacpp"  # the fastest for this machine, installed or not
    ok = is_installed(engine)
    detail = f"{settings.engine}, {'with a' if has_gpu() else 'no'} GPU"
    if not ok:
        detail += f"; {engine} is not installed"
    return Finding("engine", ok, detail, f"pip install '.[{ENGINES[engine].extra}]'")


def _driver() -> Finding:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True).stdout.strip().partition("\n")[0]
    return driver_finding(answer, requires("torch") or [])


def driver_finding(version: str, torch_requirements: list[str]) -> Finding:
    """The CUDA libraries that torch depends on say which CUDA it was built for."""
    cuda = 13 if any("-cu13" in requirement for requirement in torch_requirements) else 12
    needed = OLDEST_DRIVERS[cuda]
    release = version.partition(".")[0]
    ok = release.isdigit() and int(release) >= needed
    return Finding("driver", ok, f"{version}; CUDA {cuda} needs R{needed}", f"install NVIDIA driver R{needed} or later")


def _sandbox() -> Finding:
    """The tools service's own probe, so that the two cannot differ."""
    probe = subprocess.run([sys.executable, "-P", "-m", "nightmesh_tools.sandbox"], capture_output=True, text=True)
    return Finding(
        "sandbox", probe.returncode == 0, (probe.stdout + probe.stderr).strip(), "sudo apt install bubblewrap"
    )
