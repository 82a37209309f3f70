"""Whether another program used the GPU, judged from NVML's samples."""

from dataclasses import dataclass

from nightmesh.v1 import inference_pb2 as pb

MIB = 2**20
# A CUDA context alone takes more than this, and a desktop's compositor less.
FOREIGN_MEMORY = 256 * MIB
FOREIGN_UTILISATION = 5


@dataclass(frozen=True)
class Sample:
    """One GPU at one moment."""

    used_bytes: int
    total_bytes: int
    utilisation: int | None  # percent; MIG does not report it
    throttled: bool
    processes: dict[int, int] | None  # bytes by process id; None where NVML will not list them
    own_pids: frozenset[int]


@dataclass(frozen=True)
class Footprint:
    """What the engine accounts for, measured on a GPU that held nothing else."""

    used_bytes: int
    processes: int


def judge(sample: Sample, footprint: Footprint | None, *, engine_idle: bool) -> pb.Contention.ValueType:
    """`engine_idle` says that the engine has rested for so long that no load in the sample can be its own."""
    if engine_idle and (sample.utilisation or 0) >= FOREIGN_UTILISATION:
        return pb.CONTENTION_CONTENDED
    listed = sample.processes or {}
    # In a container NVML gives the host's ids, so the engine is known only by how many processes it has.
    own = len(sample.own_pids & listed.keys()) or (footprint.processes if footprint else 0)
    if own and len(listed) > own:
        return pb.CONTENTION_CONTENDED
    if own and listed and all(listed.values()):
        # A neighbour that NVML hides still shows, as memory that no listed process holds.
        unaccounted = sample.used_bytes - sum(listed.values())
        return pb.CONTENTION_CONTENDED if unaccounted >= FOREIGN_MEMORY else pb.CONTENTION_EXCLUSIVE
    # With no list, growth may be a neighbour's or the engine's own; only its absence is evidence.
    if footprint and sample.used_bytes - footprint.used_bytes < FOREIGN_MEMORY:
        return pb.CONTENTION_EXCLUSIVE
    return pb.CONTENTION_UNKNOWN
