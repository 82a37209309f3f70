"""Sampling the engine's GPUs through NVML."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil
import pynvml
from prometheus_client import Gauge

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.usage import worst_contention
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.gpu.contention import FOREIGN_MEMORY, Footprint, Sample, judge

INTERVAL_SECONDS = 0.25
# NVML averages utilisation over up to a second.
SETTLE_SECONDS = 2.0
KEPT_SAMPLES = round(3600 / INTERVAL_SECONDS)
GIB = 2**30
THROTTLES = (
    pynvml.nvmlClocksEventReasonSwPowerCap
    | pynvml.nvmlClocksEventReasonHwSlowdown
    | pynvml.nvmlClocksEventReasonSwThermalSlowdown
)

MEMORY_USED = Gauge("nightmesh_gpu_memory_used_bytes", "GPU memory in use, by anyone.", ["gpu"])
MEMORY_TOTAL = Gauge("nightmesh_gpu_memory_total_bytes", "GPU memory.", ["gpu"])
UTILISATION = Gauge("nightmesh_gpu_utilisation_ratio", "The share of time in which a kernel ran.", ["gpu"])
THROTTLED = Gauge("nightmesh_gpu_throttled", "1 while power or heat holds the clocks down.", ["gpu"])
CONTENDED = Gauge("nightmesh_gpu_contended", "1 while another program is seen on the GPU.", ["gpu"])


class GpuMonitor:
    """With no GPU or no driver, every verdict is `unknown`."""

    def __init__(self, gpu_count: int) -> None:
        self._handles = _visible_gpus(gpu_count)
        self._before_loading = self._sample()
        self._footprints: list[Footprint | None] = [None] * len(self._handles)
        self._verdicts: deque[tuple[float, pb.Contention.ValueType]] = deque(maxlen=KEPT_SAMPLES)

    def require_free_memory(self, share: float) -> None:
        for sample in self._before_loading:
            free = (sample.total_bytes - sample.used_bytes) / GIB
            total = sample.total_bytes / GIB
            if free < share * total:
                raise MeshError(
                    Reason.START_FAILED,
                    f"The GPU has {free:.1f} of {total:.1f} GiB free, and the engine asks for {share * total:.1f}.",
                    f"Stop its other users, or set NIGHTMESH_GPU_MEMORY_SHARE below {free / total:.2f}.",
                )

    def measure_footprint(self) -> None:
        """Call once the engine is warm. A GPU that held anything before, or gained a guest since, gives none."""
        for index, (before, now) in enumerate(zip(self._before_loading, self._sample(), strict=False)):
            listed = len(now.processes or ())
            if before.used_bytes < FOREIGN_MEMORY and not before.processes and listed <= 1:
                self._footprints[index] = Footprint(now.used_bytes, listed)

    async def watch(self, idle_seconds: Callable[[], float]) -> None:
        while self._handles:
            samples = await asyncio.to_thread(self._sample)
            verdicts = []
            for index, (sample, footprint) in enumerate(zip(samples, self._footprints, strict=False)):
                verdicts.append(judge(sample, footprint, engine_idle=idle_seconds() > SETTLE_SECONDS))
                _export(str(index), sample, verdicts[-1])
            self._verdicts.append((time.monotonic(), worst_contention(verdicts)))
            await asyncio.sleep(INTERVAL_SECONDS)

    def verdict_since(self, started: float) -> pb.Contention.ValueType:
        verdicts = []
        for sampled, verdict in reversed(self._verdicts):
            if sampled < started - 2 * INTERVAL_SECONDS:
                break
            verdicts.append(verdict)
        return worst_contention(verdicts)

    def _sample(self) -> list[Sample]:
        if not self._handles:
            return []
        own = frozenset([os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))])
        try:
            return [_read(handle, own) for handle in self._handles]
        except pynvml.NVMLError:
            return []


def _visible_gpus(count: int) -> list[Any]:
    """NVML ignores CUDA_VISIBLE_DEVICES, which vLLM reads as NVML's indexes or as UUIDs."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
    try:
        if count:
            pynvml.nvmlInit()
        return [
            pynvml.nvmlDeviceGetHandleByIndex(int(name)) if name.isdigit() else pynvml.nvmlDeviceGetHandleByUUID(name)
            for name in names
        ]
    except pynvml.NVMLError:
        return []


def _read(handle: Any, own_pids: frozenset[int]) -> Sample:
    # Version 2 leaves the driver's reserve out of `used`.
    memory = pynvml.nvmlDeviceGetMemoryInfo(handle, version=pynvml.nvmlMemory_v2)
    utilisation = None
    throttled = False
    processes = None
    with suppress(pynvml.NVMLError):
        utilisation = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
    with suppress(pynvml.NVMLError):
        throttled = bool(pynvml.nvmlDeviceGetCurrentClocksEventReasons(handle) & THROTTLES)
    with suppress(pynvml.NVMLError):
        running = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
        processes = {process.pid: process.usedGpuMemory or 0 for process in running}
    return Sample(memory.used, memory.total, utilisation, throttled, processes, own_pids)


def _export(gpu: str, sample: Sample, verdict: pb.Contention.ValueType) -> None:
    MEMORY_USED.labels(gpu).set(sample.used_bytes)
    MEMORY_TOTAL.labels(gpu).set(sample.total_bytes)
    THROTTLED.labels(gpu).set(sample.throttled)
    CONTENDED.labels(gpu).set(verdict == pb.CONTENTION_CONTENDED)
    if sample.utilisation is not None:
        UTILISATION.labels(gpu).set(sample.utilisation / 100)
