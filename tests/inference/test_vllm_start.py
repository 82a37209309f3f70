"""What is decided before vLLM starts, and said when it does not. The log lines are vLLM 0.32's."""

import os
import sysconfig

import pytest

from nightmesh.diagnostics.doctor import driver_finding
from nightmesh_inference.engines.vllm.environment import configure_environment
from nightmesh_inference.engines.vllm.memory import GIB, sequences_that_fit, start_failure

HYBRID_4B = {
    "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 8,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "num_key_value_heads": 4,
    "head_dim": 256,
}


def test_a_smaller_card_runs_fewer_sequences():
    assert [sequences_that_fit(HYBRID_4B, (card * 0.85 - 8.7) * GIB) for card in (12, 24, 80)] == [4, 130, 256]


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ("ValueError: max_num_seqs (128) exceeds available Mamba cache blocks (37).", "NIGHTMESH_MAX_SEQUENCES=37"),
        ("KV cache is needed, the estimated maximum model length is 9504.", "NIGHTMESH_CONTEXT_LENGTH=9504"),
        ("torch.OutOfMemoryError: CUDA out of memory.", "NIGHTMESH_QUANTIZATION"),
        ("RuntimeError: The NVIDIA driver on your system is too old", "R580"),
        ("Traceback\nKeyError: 'weight'\nRuntimeError: See root cause above.", "KeyError: 'weight'"),
    ],
)
def test_a_failed_start_names_its_cause_or_the_setting_that_fits(log, said):
    assert said in str(start_failure(log))


def test_doctor_knows_which_driver_the_build_needs():
    cases = [("575.57.08", "nvidia-nccl-cu13"), ("580.65", "nvidia-nccl-cu13"), ("575.57.08", "nvidia-nccl-cu12")]
    assert [driver_finding(version, [library]).ok for version, library in cases] == [False, True, True]


def test_vllm_needs_no_cuda_toolkit_and_finds_the_environments_programs(monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": "/usr/bin"})
    configure_environment()
    assert os.environ["VLLM_USE_FLASHINFER_SAMPLER"] == "0"
    assert os.environ["PATH"].split(os.pathsep) == [sysconfig.get_path("scripts"), "/usr/bin"]
