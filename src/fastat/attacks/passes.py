"""A model's passes over any number of images, a slice at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fastat.errors import FastatError
from fastat.formats.run import Cost

Model = Callable[[Tensor], Tensor]
Loss = Callable[[Tensor, Tensor], Tensor]  # of logits, and of which rows of the batch they belong to; one value a row

# A confident image's loss has a tiny gradient, which fp16 would round to zero: each row is scaled to about this size.
GRADIENT_SCALE = 64


def by_row(loss: Callable[..., Tensor], *per_row: Tensor) -> Loss:
    """`loss(logits, *per_row)`, for whichever rows the logits belong to."""
    return lambda logits, rows: loss(logits, *(values[rows] for values in per_row))


@dataclass
class Passes:
    """Logits and input gradients, in the images' own precision. No graph outlives its slice."""

    model: Model
    batch: int | None = None  # images in a slice. It halves whenever the GPU runs out of memory.
    fallback: "Passes | None" = None  # for a model in reduced precision: it repeats the rows that overflow
    fault: str | None = None  # why autograd fails on the model, if it does
    cost: Cost = field(default_factory=Cost)

    def __call__(self, x: Tensor) -> Tensor:
        return self.run(x, None, torch.arange(len(x), device=x.device))[0]

    def gradient(self, x: Tensor, loss: Loss) -> tuple[Tensor, Tensor]:
        return self.run(x, loss, torch.arange(len(x), device=x.device))

    def run(self, x: Tensor, loss: Loss | None, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of `x`, and the gradient of `loss`, which has no pixels if there is no loss."""
        if loss and self.fault:
            raise FastatError(f"the model has no input gradient, so only `square` can attack it: {self.fault}")
        while True:
            count = -(-len(x) // (self.batch or len(x)))  # slices of even size: a short last one would run badly
            try:
                parts = [self._slice(*part, loss) for part in zip(x.chunk(count), rows.chunk(count), strict=True)]
                break
            except torch.OutOfMemoryError:
                if count == len(x):
                    raise FastatError(f"{x.device} has too little free memory to attack even one image") from None
                self.batch = -(-len(x) // count) // 2
        logits, gradient = parts[0] if len(parts) == 1 else map(torch.cat, zip(*parts, strict=True))
        self.cost.forward += len(x)
        self.cost.backward += len(x) * (loss is not None)
        if self.fallback and (lost := ~(logits.sum(1) + gradient.flatten(1).sum(1)).isfinite()).any():
            logits[lost], gradient[lost] = self.fallback.run(x[lost], loss, rows[lost])
        return logits, gradient

    def _slice(self, x: Tensor, rows: Tensor, loss: Loss | None) -> tuple[Tensor, Tensor]:
        x = x.detach().requires_grad_(loss is not None)
        with torch.set_grad_enabled(loss is not None):
            # The model may change its input in place, and squeeze the logits of a single image.
            logits = self.model(x.clone()).to(x.dtype).reshape(len(x), -1)
            if loss is None:
                return logits, x.new_empty(len(x), 0)
            if not logits.requires_grad:  # the model cuts its graph
                return logits, torch.zeros_like(x)
            (outer,) = torch.autograd.grad(loss(logits, rows).sum(), logits)
            scale = (outer.abs().amax(1, keepdim=True) / GRADIENT_SCALE).clamp_min(1e-30) if self.fallback else 1
            (gradient,) = torch.autograd.grad(logits, x, outer / scale, materialize_grads=True)
        return logits.detach(), (gradient.flatten(1) * scale).view(x.shape)
