"""What attacks maximise, per image, and when they have won."""

import torch
from torch import Tensor


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none")


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The highest other logit less the true one: positive once the image is misclassified."""
    others = logits.scatter(1, labels[:, None], -torch.inf)
    return others.amax(1) - logits.gather(1, labels[:, None])[:, 0]


def wrong(logits: Tensor, labels: Tensor) -> Tensor:
    """Whether each image is misclassified. An output with NaN in it is no correct answer."""
    return (logits.argmax(1) != labels) | logits.isnan().any(1)
