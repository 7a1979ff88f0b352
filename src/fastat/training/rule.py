"""What an optimiser is made of."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from fastat.config.settings import Settings


class Rule(ABC):
    """How some of the weights descend. A rule changes tensors in place, and reads none of them to the host."""

    def __init__(self, weights: list[Tensor], settings: Settings) -> None:
        self.weights, self.settings = weights, settings
        self.velocities = [torch.zeros_like(weight) for weight in weights]

    @abstractmethod
    def step(self, lr: Tensor, momentum: Tensor | float, overflow: Tensor | None) -> None:
        """Descend the weights' unscaled `grad`. In fp16, `overflow` is 1 if the step must change nothing, else 0."""
