"""The variables that vLLM must find when it is imported."""

import os
import sysconfig

DEFAULT_VARIABLES = {
    # vLLM's workers talk over unauthenticated sockets, and all run on this machine.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # FlashInfer's sampler compiles on first use, which takes a CUDA toolkit besides the driver.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
}


def configure_environment() -> None:
    for name, value in DEFAULT_VARIABLES.items():
        os.environ.setdefault(name, value)
    os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")
    # A fork would copy gRPC's threads half-way.
    os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
    # Kernels are built with the environment's `ninja`, and the environment may not be activated.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
