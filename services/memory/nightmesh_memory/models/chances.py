"""Between chances and logits."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Chances = NDArray[np.float32]

# No network is to be trusted beyond this.
LEAST_CHANCE = 1e-4


def sigmoid(logits: ArrayLike) -> Chances:
    chances: Chances = 1 / (1 + np.exp(np.negative(logits)))
    return chances


def logit(chances: ArrayLike) -> NDArray[np.float32]:
    bounded = np.clip(chances, LEAST_CHANCE, 1 - LEAST_CHANCE)
    logits: NDArray[np.float32] = np.log(bounded / (1 - bounded))
    return logits
