"""Fitting vLLM to the GPU's memory, and saying which setting would fit when it does not."""

import re

from nightmesh.core.errors import MeshError, Reason
from nightmesh_inference.schemas import Json

GIB = 2**30
# An estimate of what activations and CUDA graphs take.
OVERHEAD_BYTES = 1.5 * GIB
FEWEST_SEQUENCES = 4
# What `vllm serve` allows on all but the largest cards.
MOST_SEQUENCES = 256
TYPICAL_TOKENS = 1024

SMALLER_MODEL = "Raise NIGHTMESH_GPU_MEMORY_SHARE, set NIGHTMESH_QUANTIZATION=fp8, or choose a smaller NIGHTMESH_MODEL."
# What vLLM logs, what it means, and the fix. A number in the log fills the fix's `{}`.
START_FAILURES = [
    (
        r"exceeds available Mamba cache blocks \((\d+)\)",
        "The GPU's memory does not hold a state for so many sequences.",
        "Set NIGHTMESH_MAX_SEQUENCES={}.",
    ),
    (
        r"estimated maximum model length is (\d+)",
        "The memory does not hold a context of this length.",
        "Set NIGHTMESH_CONTEXT_LENGTH={}.",
    ),
    (
        r"No available memory for the cache|Cannot auto-fit|KV cache is needed|CUDA out of memory|OutOfMemoryError",
        "The model does not fit in the GPU's memory.",
        SMALLER_MODEL,
    ),
    (
        r"driver on your system is too old|CUDA driver version is insufficient",
        "The NVIDIA driver is too old for this build of vLLM.",
        "A CUDA 13 build needs driver R580 or later.",
    ),
]


def has_recurrent_state(config: Json) -> bool:
    """As Qwen3.5 has, in its linear-attention layers."""
    return "linear_attention" in (config.get("layer_types") or [])


def sequences_that_fit(config: Json, spare_bytes: float) -> int:
    """For a model with a recurrent state. `spare_bytes` is the engine's share of memory, less the weights."""
    layers = config["layer_types"]
    heads = config["linear_num_value_heads"]
    float32_state = 4 * heads * config["linear_key_head_dim"] * config["linear_value_head_dim"]
    keys_and_values = 2 * 2 * config["num_key_value_heads"] * config["head_dim"] * TYPICAL_TOKENS
    sequence_bytes = layers.count("linear_attention") * float32_state + layers.count("full_attention") * keys_and_values
    fitting = int((spare_bytes - OVERHEAD_BYTES) // sequence_bytes)
    return max(FEWEST_SEQUENCES, min(fitting, MOST_SEQUENCES))


def start_failure(log: str) -> MeshError:
    """`log` holds the errors of vLLM's processes, which pass only "see root cause above" to their parent."""
    for pattern, message, hint in START_FAILURES:
        if found := re.search(pattern, log):
            return MeshError(Reason.START_FAILED, message, hint.format(*found.groups()))
    causes = re.findall(r"^[\w.]+(?:Error|Exception): .*", log, re.MULTILINE) or [log.strip()]
    return MeshError(Reason.START_FAILED, f"vLLM did not start: {causes[0][:600]}", "See `nightmesh logs inference`.")
