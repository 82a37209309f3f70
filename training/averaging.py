"""Averaging several runs' weights. Each run makes mistakes of its own, and their mean makes fewer at the same speed."""

import torch
from torch import Tensor

Changes = dict[str, Tensor]

KEPT_RANK = 32


def averaged(runs: list[Changes]) -> Changes:
    means = {name: torch.stack([run[name] for run in runs]).float().mean(0) for name in runs[0]}
    # The mean of two factors is not a factor of the mean, so each product is factored again.
    for name in (key.removesuffix(".up") for key in runs[0] if key.endswith(".up")):
        change = torch.stack([run[f"{name}.up"].float() @ run[f"{name}.down"].float() for run in runs]).mean(0)
        left, sizes, right = torch.linalg.svd(change, full_matrices=False)
        means[f"{name}.up"] = (left * sizes)[:, :KEPT_RANK]
        means[f"{name}.down"] = right[:KEPT_RANK]
    return {name: mean.half().contiguous() for name, mean in means.items()}
