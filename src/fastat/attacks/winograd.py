"""Frozen 3×3 convolutions on a CPU, with fewer multiplications.

Each tile of the input is turned into points, each point's channels are multiplied by a matrix of its own, and the
products are turned into a tile of the output.
"""

import math
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from fastat.attacks import tiles

# By precision: its tiles, and what the turns of a point were measured to cost for each channel, in multiplications.
TILINGS = {torch.float32: (tiles.FOUR, 38), torch.bfloat16: (tiles.TWO, 27)}
PRODUCT_COST = 1.12  # likewise, for each pair of channels
WORTH_IT = 0.8  # the share of a direct convolution's cost, at most

MOST_WEIGHTS = 45_000_000  # of a model, enough for WRN-34-10: in fp32 they take eight times the room, or more
CACHED_BYTES = 4_800_000  # of points, that a thread works on at a time


def choose(model: nn.Module, sizes: Mapping[str, tuple[int, ...]], dtype: torch.dtype) -> list[str]:
    """The layers to compute this way. Those with the largest maps come first, as they save most for their weights."""
    layers: dict[str, Any] = dict(model.named_modules())
    names = [name for name, size in sizes.items() if suits(layers[name], size, dtype)]
    names.sort(key=lambda name: -math.prod(sizes[name]))
    totals = accumulate(layers[name].weight.numel() for name in names)
    return [name for name, total in zip(names, totals, strict=True) if total <= MOST_WEIGHTS]


def suits(layer: nn.Module, size: tuple[int, ...], dtype: torch.dtype) -> bool:
    """Whether `layer`, on maps of this size, is one that `Winograd` computes, and in clearly less time."""
    if type(layer) is not nn.Conv2d or "forward" in vars(layer) or not layer.weight.is_cpu:
        return False
    geometry = layer.kernel_size, layer.stride, layer.dilation, layer.groups, layer.padding_mode
    if geometry != ((3, 3), (1, 1), (1, 1), 1, "zeros") or layer.padding not in ((1, 1), "same"):
        return False
    features = torch.cpu.get_capabilities()
    plain_bf16 = features.get("avx512_bf16") and not features.get("amx_bf16")  # AMX multiplies faster than it turns
    if not {torch.float32: features.get("avx2"), torch.bfloat16: plain_bf16}.get(dtype):
        return False
    (tiling, turn_cost), inputs, outputs = TILINGS[dtype], layer.in_channels, layer.out_channels
    cost = tiling.over(*size) * tiling.points * (PRODUCT_COST * inputs * outputs + turn_cost * (inputs + outputs))
    return cost <= WORTH_IT * size[0] * size[1] * layer.weight.numel()


class Winograd:
    """Stands for the `forward` of such a layer, in `dtype`. It has a gradient for its input alone."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        self.weight, self.dtype, self.tiling = weight.detach(), dtype, TILINGS[dtype][0]
        self.outputs, self.inputs = weight.shape[:2]
        self.bias = torch.zeros(self.tiling.points * self.outputs, dtype=dtype)
        self.bias.view(-1, self.outputs)[self.tiling.in_every_output] = 0 if bias is None else bias
        self.packed: dict[bytes, Tensor] = {}  # the points' matrices, in each layout that was needed

    def __call__(self, x: Tensor) -> Tensor:
        if x.dim() == 3:
            return self(x[None])[0]
        if len(x) == 0:
            return nn.functional.conv2d(x.to(self.dtype), self.weight.to(self.dtype), padding=1)
        return _Convolve.apply(x.to(self.dtype), self)

    @cached_property
    def transposed(self) -> "Winograd":
        return Winograd(self.weight.transpose(0, 1).flip(2, 3), None, self.dtype)

    def convolve(self, x: Tensor) -> Tensor:
        values = len(x) * self.tiling.over(*x.shape[2:]) * self.tiling.points * max(self.inputs, self.outputs)
        pieces = -(-values * x.itemsize // (CACHED_BYTES * torch.get_num_threads()))
        parts = [self._piece(piece) for piece in x.chunk(pieces)]
        return parts[0].detach() if len(parts) == 1 else torch.cat(parts)  # autograd forbids changing a view in place

    def _piece(self, x: Tensor) -> Tensor:
        (images, _, height, width), groups = x.shape, self.tiling.points
        room = 1 << (images - 1).bit_length()  # so that few tables serve every batch
        to_points, to_output = tiles.turns(self.tiling, self.dtype, room, height, width)
        points = to_points(_rows(x)).view(1, 1, -1, groups * self.inputs).permute(0, 3, 1, 2)
        products = torch.ops.mkldnn._convolution_pointwise(
            points, self._matrices(points.shape[3]), self.bias, *_grouped(groups), "none", [], ""
        )
        return to_output(_rows(products).view(-1, self.outputs)).view(images, height, width, -1).permute(0, 3, 1, 2)

    def _matrices(self, count: int) -> Tensor:
        shape = self.tiling.points, self.outputs, self.inputs
        if (layout := _layout(shape, self.dtype, count, torch.get_num_threads())) not in self.packed:
            with torch.autocast("cpu", enabled=False):
                kernels = tiles.on_both_axes(self.tiling.from_kernel) @ self.weight.permute(2, 3, 0, 1).reshape(9, -1)
            self.packed[layout] = _pack(kernels.view(shape).to(self.dtype), count)
        return self.packed[layout]


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Winograd) -> Tensor:
        ctx.layer = layer
        return layer.convolve(x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed(gradient), None


def _rows(x: Tensor) -> Tensor:
    """A row of channels for each pixel. In channels-last, nothing is copied."""
    return x.permute(0, 2, 3, 1).flatten(0, 2).contiguous()


def _grouped(groups: int) -> tuple[list[int], list[int], list[int], int]:
    """Padding, stride, dilation and groups: the products of all points are one 1×1 convolution."""
    return [0, 0], [1, 1], [1, 1], groups


def _pack(matrices: Tensor, count: int) -> Tensor:
    """Rearranged as oneDNN wants them for `count` tiles."""
    groups, _, inputs = matrices.shape
    packed: Tensor = torch.ops.mkldnn._reorder_convolution_weight(
        matrices.view(-1, inputs, 1, 1), *_grouped(groups), [1, groups * inputs, 1, count]
    )
    return packed


@cache
def _layout(shape: tuple[int, ...], dtype: torch.dtype, count: int, _threads: int) -> bytes:
    """Names that arrangement. oneDNN converts any other in each call, at up to 100 times the call's cost."""
    return bytes(torch.ops.mkldnn._get_mkldnn_serialized_md(_pack(torch.empty(shape, dtype=dtype), count)))
