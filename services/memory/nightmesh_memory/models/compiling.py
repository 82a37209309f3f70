"""Turning a torch module into files that ONNX Runtime runs in eight bits."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

from nightmesh_memory.models.modules import MODULES, apply_tuning

MAX_TOKENS = 256


def compile_network(model: Path, role: str, tuning: Path | None, target: Path) -> None:
    transformers.logging.disable_progress_bar()
    module: Any = MODULES[role](model)
    if tuning:
        apply_tuning(module, tuning)
    if role == "reviewer":
        _scale_by_token(module.body.encoder.layer)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.save(str(target / "tokenizer.json"))
    # Most of the weights are this table. Outside the graph it is mapped, and only the rows in use are read.
    table = module.body.get_input_embeddings().weight.detach()
    np.save(target / "words.npy", table.half().numpy())
    example = (table[:6].view(2, 3, -1).clone(), torch.ones(2, 3))
    exact = target / "exact.onnx"
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            axes = {"words": [0, 1], "mask": [0, 1]}
            torch.onnx.export(module.eval(), example, exact, input_names=list(axes), dynamic_axes=axes, dynamo=False)
            # Without the reduced range, sums overflow on processors that have no VNNI.
            quantize_dynamic(exact, target / "model.onnx", ["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)
    exact.unlink()


class _ScaledByToken(torch.nn.Module):
    """A few of DeBERTa's tokens have activations a hundred times the rest's, and an input is rounded on one scale."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._linear = linear

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        scales = inputs.abs().amax(-1, keepdim=True) + 1e-6
        return (inputs / scales) @ self._linear.weight.T * scales + self._linear.bias


def _scale_by_token(layers: torch.nn.Module) -> None:
    for name, module in list(layers.named_modules()):
        if isinstance(module, torch.nn.Linear):
            layers.set_submodule(name, _ScaledByToken(module))
