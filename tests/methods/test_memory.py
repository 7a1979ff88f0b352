"""Per-image state in 16 bits."""

from dataclasses import replace

import pytest
import tiny
import torch

from fastat.methods.registry import METHODS

RELEASED_BYTES = 2 * 100_000 * 3 * 64 * 64 * 4  # FGSM-MEP's prior and momentum on Tiny ImageNet: 9.8 GB


@pytest.mark.parametrize("method", METHODS)
def test_state_on_tiny_imagenet_is_at_most_half_of_the_released_codes(method):
    loop = tiny.make_loop(method, precision="auto", crop=4)
    size = {"images": 100_000, "shape": (3, 64, 64), "classes": 200, "largest_batch": 128}
    ctx = replace(loop.ctx, device=torch.device("meta"), memory={}, shared={}, **size)
    loop.method.setup(ctx)
    held = sum(tensor.nbytes for tensor in [*(memory.rows for memory in ctx.memory.values()), *ctx.shared.values()])
    assert held == RELEASED_BYTES // 2 if method in ("fgsm-mep", "fgsm-pgk") else held < RELEASED_BYTES // 3


@pytest.mark.parametrize("eps", [0, 1 / 255, 0.031, 8 / 255, 26 / 255])
@tiny.seeded()
def test_a_stored_prior_stays_in_the_ball_and_its_corners_come_back_exactly(eps):
    ctx, index = tiny.make_loop("fgsm-mep", precision="auto", eps=eps).ctx, torch.arange(8)
    values = ctx.ball.clip(2 * ctx.ball.uniform(torch.empty(8, *tiny.SHAPE)))
    values[0] = 0
    ctx.memory["prior"][index] = values
    back, exact = ctx.memory["prior"][index], (values.abs() == eps) | (values == 0)
    tiny.assert_identical(back[exact], values[exact])
    tiny.assert_identical(ctx.ball.clip(back), back)
    assert (back - values).abs().max() <= 4e-5 * eps


def test_a_larger_early_radius_fits_too():
    ctx, index = tiny.make_loop("fgsm-ep", precision="auto", eps=0.1, early_eps=0.3).ctx, torch.arange(1)
    ctx.memory["prior"][index] = corner = torch.full((1, *tiny.SHAPE), 0.3)
    tiny.assert_identical(ctx.memory["prior"][index], corner)


def test_a_tiny_momentum_keeps_its_size():
    memory, index = tiny.make_loop("fgsm-mep", precision="auto").ctx.memory["momentum"], torch.arange(1)
    memory[index] = values = torch.logspace(-12, -4, 48).view(1, *tiny.SHAPE)
    torch.testing.assert_close(memory[index], values, rtol=2**-8, atol=0)


@pytest.mark.parametrize("method", ["fgsm-ep", "fgsm-mep", "atas"])
def test_compact_state_trains_like_the_reference(method, tmp_path):
    loops = [tiny.make_loop(method, epochs=2) for _ in range(2)]
    loops[1].ctx.compact = True
    loops[1].method.setup(loops[1].ctx)
    for loop in loops:
        tiny.finish(loop, tmp_path)
    plain, compact = (loop.ctx.memory["prior"] for loop in loops)
    assert (plain.rows.dtype, compact.rows.dtype) == (torch.float32, torch.int16)
    assert ((plain.rows - compact[torch.arange(21)]).abs() < 1e-4).float().mean() > 0.99
