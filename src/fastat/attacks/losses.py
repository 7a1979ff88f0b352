"""What attacks maximise, per image, and when they have won."""

import torch
from torch import Tensor

DLR_CLASSES = 4  # the targeted DLR loss reads the four largest logits


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none")


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """Each other logit less the true one, whose own place holds minus infinity."""
    return (logits - logits.gather(1, labels[:, None])).scatter(1, labels[:, None], -torch.inf)


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The highest other logit less the true one: positive once the image is misclassified."""
    return margins(logits, labels).amax(1)


def targeted_margin(logits: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
    return (logits.gather(1, targets[:, None]) - logits.gather(1, labels[:, None]))[:, 0]


def targeted_dlr(logits: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
    """AutoAttack's difference of logits ratio. With too few classes for its denominator, the margin alone."""
    if logits.shape[1] < DLR_CLASSES:
        return targeted_margin(logits, labels, targets)
    first, _, third, fourth = logits.topk(DLR_CLASSES).values.unbind(1)
    return targeted_margin(logits, labels, targets) / (first - (third + fourth) / 2 + 1e-12)


def wrong(logits: Tensor, labels: Tensor) -> Tensor:
    """Whether each image is misclassified. An output with NaN in it is no correct answer."""
    return (logits.argmax(1) != labels) | logits.isnan().any(1)


def probabilities(outputs: Tensor) -> Tensor:
    """Whether each row looks like the output of a softmax, where logits were wanted."""
    return (outputs >= 0).all(1) & ((outputs.sum(1) - 1).abs() < 1e-4)
