"""Fitting a linear head, and reporting on one."""

import numpy as np
import torch
from torch.nn import functional

from nightmesh_memory.models.heads import Floats


def fit_linear(features: Floats, targets: Floats, weights: Floats | None, decay: float) -> Floats:
    """Logistic regression for each column. With no weights, one softmax over the columns."""
    inputs = torch.tensor(features)
    wanted = torch.tensor(targets)
    matrix = torch.zeros(targets.shape[1], features.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([matrix], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = inputs @ matrix.T
        if weights is None:
            total = functional.cross_entropy(logits, wanted, reduction="sum")
        else:
            total = functional.binary_cross_entropy_with_logits(logits, wanted, torch.tensor(weights), reduction="sum")
        total = total + decay * matrix[:, :-1].square().sum()
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)
    return matrix.detach().numpy()


def report(name: str, found: np.ndarray, holds: np.ndarray) -> None:
    hits = (found & holds).sum()
    print(f"{name}: found {hits} of {holds.sum()}, wrongly {(found & ~holds).sum()} of {(~holds).sum()}", flush=True)
