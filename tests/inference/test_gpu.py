"""The verdict, from NVML samples that the tests write. None was taken on a real GPU."""

import asyncio
import os
import time
from types import SimpleNamespace

import pynvml
import pytest

from nightmesh.server.background import in_background
from nightmesh.v1.inference_pb2 import CONTENTION_CONTENDED as CONTENDED
from nightmesh.v1.inference_pb2 import CONTENTION_EXCLUSIVE as EXCLUSIVE
from nightmesh.v1.inference_pb2 import CONTENTION_UNKNOWN as UNKNOWN
from nightmesh_inference.api.admission import Admission
from nightmesh_inference.gpu.contention import Footprint, Sample, judge
from nightmesh_inference.gpu.monitor import GpuMonitor
from tests.support.helpers import fails_with

GIB = 2**30
OURS = 7
HOST_PID = 90210
MEASURED = Footprint(60 * GIB, 1)


@pytest.mark.parametrize(
    ("used", "load", "processes", "footprint", "idle", "verdict"),
    [
        pytest.param(60, 0, {OURS: 60}, None, True, EXCLUSIVE, id="idle"),
        pytest.param(62, 99, {OURS: 62}, MEASURED, False, EXCLUSIVE, id="own load"),
        pytest.param(64, 99, {OURS: 60, 8: 4}, None, False, CONTENDED, id="a listed neighbour"),
        pytest.param(64, 99, {OURS: 60}, None, False, CONTENDED, id="a hidden neighbour"),
        pytest.param(60, 80, None, None, True, CONTENDED, id="load while the engine rests"),
        pytest.param(62, 99, {HOST_PID: 62}, MEASURED, False, EXCLUSIVE, id="container, own load"),
        pytest.param(64, 99, {HOST_PID: 60, 8: 4}, MEASURED, False, CONTENDED, id="container, a neighbour"),
        pytest.param(60, 99, {}, MEASURED, False, EXCLUSIVE, id="no list, no growth"),
        pytest.param(64, 99, None, MEASURED, False, UNKNOWN, id="no list, growth that may be ours"),
        pytest.param(60, 99, {HOST_PID: 60}, None, False, UNKNOWN, id="container, never seen alone"),
    ],
)
def test_the_verdict(used, load, processes, footprint, idle, verdict):
    listed = processes and {pid: size * GIB for pid, size in processes.items()}
    sample = Sample(used * GIB, 80 * GIB, load, False, listed, frozenset([OURS]))
    assert judge(sample, footprint, engine_idle=idle) == verdict


@pytest.fixture
def gpu(monkeypatch):
    processes = {}
    answers = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetMemoryInfo": lambda _, version: SimpleNamespace(used=sum(processes.values()), total=80 * GIB),
        "nvmlDeviceGetUtilizationRates": lambda _: SimpleNamespace(gpu=90),
        "nvmlDeviceGetCurrentClocksEventReasons": lambda _: 0,
        "nvmlDeviceGetComputeRunningProcesses": lambda _: [
            SimpleNamespace(pid=a, usedGpuMemory=b) for a, b in processes.items()
        ],
    }
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    return processes


async def verdict_once_sampled(monitor, started, unlike):
    async with asyncio.timeout(60):
        while (verdict := monitor.verdict_since(started)) == unlike:
            await asyncio.sleep(0.02)
    return verdict


async def test_a_neighbour_during_any_part_of_a_generation_marks_it(gpu):
    monitor = GpuMonitor(1)
    started = time.monotonic()
    gpu[os.getpid()] = 60 * GIB
    monitor.measure_footprint()
    async with in_background(monitor.watch(lambda: 0)):
        assert await verdict_once_sampled(monitor, started, UNKNOWN) == EXCLUSIVE
        gpu[HOST_PID] = GIB
        assert await verdict_once_sampled(monitor, started, EXCLUSIVE) == CONTENDED


async def test_with_no_driver_the_verdict_is_unknown(monkeypatch):
    def no_driver():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    monkeypatch.setattr(pynvml, "nvmlInit", no_driver)
    monitor = GpuMonitor(1)
    await monitor.watch(lambda: 0)
    assert monitor.verdict_since(0) == UNKNOWN


def test_too_little_free_memory_is_said_with_its_numbers(gpu):
    gpu[HOST_PID] = 30 * GIB
    with fails_with("START_FAILED", r"50\.0 of 80\.0 GiB free, and the engine asks for 68\.0"):
        GpuMonitor(1).require_free_memory(0.85)


def test_runs_cannot_fill_the_queue_that_chat_needs():
    admission = Admission(4)
    admission.active = 3
    with fails_with("QUEUE_FULL"), admission.admit(background=True):
        pass
    with admission.admit(background=False):
        assert admission.active == 4
