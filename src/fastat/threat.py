"""The threat model: an L-infinity ball around an image, within the pixel range [0, 1]."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fastat.errors import FastatError

DEFAULT_EPS = 8 / 255

# x + delta - x differs from delta by fp32 rounding: about 1e-7, and far below one pixel level (4e-3).
ROUNDING = 1e-6


def to_pixels(images: Tensor) -> Tensor:
    """uint8 images, or floats in [0, 1], as fp32 in [0, 1]."""
    return images / 255 if images.dtype == torch.uint8 else images.float()


def check_images(images: Tensor, labels: Tensor) -> None:
    """Refuse tensors that are not labelled NCHW images in the pixel range."""
    if not isinstance(images, Tensor) or not isinstance(labels, Tensor):
        raise FastatError("images and labels must be torch tensors")
    if images.ndim != 4 or len(images) == 0:
        raise FastatError(f"images must be a non-empty NCHW batch, got shape {tuple(images.shape)}")
    if labels.shape != images.shape[:1] or labels.is_floating_point() or labels.min() < 0:
        raise FastatError(
            f"labels must be {len(images)} class indices from 0, got {labels.dtype} of shape {tuple(labels.shape)}"
        )
    if images.dtype == torch.uint8:
        return
    if not images.is_floating_point():
        raise FastatError(f"images must be uint8, or floats in [0, 1], got {images.dtype}")
    low, high = images.min().item(), images.max().item()
    if not (low >= 0 and high <= 1):
        raise FastatError(
            f"images span [{low:.3g}, {high:.3g}], but attacks need pixels in [0, 1]; normalise inside the model"
        )


def box(x: Tensor, delta: Tensor) -> Tensor:
    """Shrink `delta` so that x + delta stays in the pixel range."""
    return delta.clamp(-x, 1 - x)


def signs(like: Tensor) -> Tensor:
    """Independent random values of -1 and 1."""
    return torch.empty_like(like).bernoulli_().mul_(2).sub_(1)


@dataclass(frozen=True)
class Ball:
    """All perturbations of at most `eps` per pixel."""

    eps: float

    def clip(self, delta: Tensor) -> Tensor:
        return delta.clamp(-self.eps, self.eps)

    def project(self, x: Tensor, delta: Tensor) -> Tensor:
        """The nearest perturbation inside both the ball and the pixel range."""
        return box(x, self.clip(delta))

    def ascend(self, x: Tensor, delta: Tensor, gradient: Tensor, step: float) -> Tensor:
        """One projected step of size `step` along the sign of `gradient`."""
        return self.project(x, delta.add(gradient.sign(), alpha=step))

    def uniform(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Uniform noise in the ball; x plus it may leave the pixel range."""
        return torch.empty_like(x).uniform_(-self.eps, self.eps, generator=generator)

    def random_start(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return box(x, self.uniform(x, generator))

    def contains(self, x: Tensor, candidates: Tensor) -> Tensor:
        """For each image, whether its candidate is an allowed perturbation of it. NaN is not."""
        allowed = ((candidates - x).abs() <= self.eps + ROUNDING) & (candidates >= 0) & (candidates <= 1)
        return allowed.flatten(1).all(1)
