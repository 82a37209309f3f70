"""Turning a torch module into files that ONNX Runtime runs in eight bits."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

from nightmesh_memory.models.modules import EncoderModule, JudgeModule

MAX_TOKENS = 256


def compile_network(model: Path, tuning: Path | None, target: Path) -> None:
    transformers.logging.disable_progress_bar()
    module: Any = JudgeModule(model).tuned(tuning) if tuning else EncoderModule(model)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.save(str(target / "tokenizer.json"))
    # Four fifths of the weights are this table. Outside the graph it is mapped, and only the rows in use are read.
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
