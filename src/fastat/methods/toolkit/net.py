"""The model as a method sees it: fp32 in, fp32 out, whatever precision runs between."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from fastat.formats.run import Cost
from fastat.models.classifier import eval_mode


class Net:
    """Runs passes through `model` in `dtype`, and counts their images in `cost`."""

    def __init__(self, model: nn.Module, dtype: torch.dtype | None = None, scaler: torch.GradScaler | None = None):
        self.model, self.dtype, self.scaler = model, dtype, scaler
        self.compiled: Callable[[Tensor], Tensor] | None = None  # stands in for the model during some steps
        self.cost = Cost()

    def __call__(self, x: Tensor, *, learns: bool = True) -> Tensor:
        """Logits. In training, BatchNorm uses the batch's statistics and updates its running ones.

        `learns=False` promises that the weights get no gradient through this pass.
        """
        reduced = self.dtype in (torch.bfloat16, torch.float16)
        # A compiled backward pass computes every gradient that its forward pass allowed, wanted or not.
        held = nullcontext() if learns or self.compiled is None else _without_gradients(self.model)
        # Cached casts last until the outermost autocast block ends, so they would outlive the weight update.
        with held, torch.autocast(x.device.type, self.dtype, enabled=reduced, cache_enabled=False):
            logits = (self.model if self.compiled is None else self.compiled)(x).to(x.dtype)
        self.cost.forward += len(x)
        if logits.requires_grad:
            logits.register_hook(self._count_backward)
        return logits

    def inference(self, x: Tensor) -> Tensor:
        """Logits for an attack, with BatchNorm in eval mode."""
        with eval_mode(self.model):
            return self(x, learns=False)

    def gradient(self, loss: Tensor, delta: Tensor, *, keep_graph: bool = False, graph: bool = False) -> Tensor:
        """The gradient of `loss` for `delta` alone, which skips all weight gradients.

        `keep_graph` lets the pass be differentiated again; `graph` makes the gradient itself differentiable.
        """
        if self.scaler is None:
            return torch.autograd.grad(loss, delta, retain_graph=keep_graph or graph, create_graph=graph)[0]
        scale = self.scaler.scale(loss.new_ones(()))  # input gradients underflow in fp16 without it
        (scaled,) = torch.autograd.grad(loss * scale, delta, retain_graph=keep_graph or graph, create_graph=graph)
        return (scaled / scale).nan_to_num(0, 0, 0)

    def _count_backward(self, gradient: Tensor) -> None:
        self.cost.backward += len(gradient)


@contextmanager
def _without_gradients(model: nn.Module) -> Iterator[None]:
    learning = [weight.requires_grad_(False) for weight in model.parameters() if weight.requires_grad]
    try:
        yield
    finally:
        for weight in learning:
            weight.requires_grad_()
