"""Tuning a network: low-rank changes to its upper layers, and its new heads."""

import math
import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import peft
import torch
import transformers
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from nightmesh_memory.models.labels import Relation
from training.averaging import Changes
from training.batches import UNLABELLED, Batch

RANK = 16
SCALE = 2
# A batch holds one length, and so mostly one kind of example. A step takes several.
BATCHES_PER_STEP = 4
WARMUP_SHARE = 0.04
REPORTS = 4
LOSS_WEIGHTS = {"relations": 1, "intents": 0.7, "parts": 0.08, "cuts": 0.3}
# Half precision is faster only where the processor has instructions for it.
HALVED = torch.cpu._is_avx512_bf16_supported()


def fit(model: Any, batches: list[Batch], held_out: list[Batch], *, frozen_layers: int, rate: float) -> Changes:
    """One pass over the batches."""
    _add_adapters(model, frozen_layers)
    steps = [batches[start : start + BATCHES_PER_STEP] for start in range(0, len(batches), BATCHES_PER_STEP)]
    tuned = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(tuned, rate, weight_decay=0.01, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, len(steps) * WARMUP_SHARE, len(steps))
    started = time.monotonic()
    cores = torch.get_num_threads()
    # The matrices are small, so cores do more with a batch each than with a share of every batch.
    torch.set_num_threads(max(1, cores // BATCHES_PER_STEP))

    def gradients(batch: Batch) -> tuple[Tensor, ...]:
        return torch.autograd.grad(_loss(_outputs(model, batch), batch), tuned)

    # peft would widen each input to 32 bits, only for autocast to narrow it again.
    with ThreadPoolExecutor(cores) as pool, disable_input_dtype_casting(model):
        for step, group in enumerate(steps, 1):
            for parameter, *parts in zip(tuned, *pool.map(gradients, group), strict=True):
                parameter.grad = torch.stack(parts).sum(0)
            torch.nn.utils.clip_grad_norm_(tuned, 1)
            optimizer.step()
            schedule.step()
            if step % math.ceil(len(steps) / REPORTS) == 0 or step == len(steps):
                minutes = (time.monotonic() - started) / 60
                accuracies = _accuracies(model, held_out, pool)
                print(f"{step} of {len(steps)} steps, {minutes:.0f} min:", accuracies, flush=True)
    torch.set_num_threads(cores)
    return _changes(model)


def _add_adapters(model: Any, frozen_layers: int) -> None:
    model.eval()  # with no dropout: each draw is new, and it would double the time
    layers = "|".join(map(str, range(frozen_layers, len(model.body.encoder.layer))))
    targets = rf"body\.encoder\.layer\.({layers})\..*(query|key|value|dense)(_proj)?|pool(\.dense)?"
    linear = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    chosen = [name for name in linear if re.fullmatch(targets, name)]
    peft.inject_adapter_in_model(peft.LoraConfig(r=RANK, lora_alpha=RANK * SCALE, target_modules=chosen), model)
    for name, parameter in model.named_parameters():
        parameter.requires_grad = "lora_" in name or name.startswith(tuple(LOSS_WEIGHTS))
        if HALVED and not parameter.requires_grad and "LayerNorm" not in name and "embeddings" not in name:
            parameter.data = parameter.data.bfloat16()


def _changes(model: Any) -> Changes:
    changes = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            stored = name.replace("lora_A.default.weight", "weight.down").replace("lora_B.default.weight", "weight.up")
            scale = SCALE if "lora_B" in name else 1
            changes[stored] = (parameter.detach() * scale).half()
    return changes


def _outputs(model: Any, batch: Batch) -> Batch:
    """The reviewer gives only relations."""
    with torch.autocast("cpu", torch.bfloat16, enabled=HALVED):
        outputs = model(model.body.get_input_embeddings()(batch["ids"]), batch["mask"])
    if isinstance(outputs, Tensor):
        return {"relations": outputs}
    relations, intents, parts = outputs
    return {"relations": relations, "intents": intents, "parts": parts[..., :-1], "cuts": parts[..., -1]}


def _loss(outputs: Batch, batch: Batch) -> Tensor:
    total = torch.zeros(())
    for name, output in outputs.items():
        labelled = batch[name] != UNLABELLED
        measure = binary_cross_entropy_with_logits if batch[name].is_floating_point() else cross_entropy
        total = total + LOSS_WEIGHTS[name] * measure(output[labelled].float(), batch[name][labelled], reduction="sum")
    return total / 32


def _accuracies(model: Any, batches: list[Batch], pool: ThreadPoolExecutor) -> dict[str, float]:
    right = defaultdict[str, list[bool]](list)
    predict = torch.no_grad()(lambda batch: _outputs(model, batch))
    for batch, outputs in zip(batches, pool.map(predict, batches), strict=True):
        judged = {
            relation.name: (outputs["relations"][:, relation] > 0, batch["relations"][:, relation])
            for relation in Relation
        }
        judged |= {name: (outputs[name].argmax(-1), batch[name]) for name in ("intents", "parts") if name in outputs}
        for name, (given, wanted) in judged.items():
            right[name.lower()] += (given == wanted)[wanted != UNLABELLED].tolist()
    return {name: round(float(np.mean(outcomes)), 3) for name, outcomes in right.items()}
