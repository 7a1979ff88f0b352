"""Reduced precision, on the CPU and on a GPU."""

import pytest
import tiny
import torch
from interruptions import outcome, train, train_until

import fastat
from fastat.hardware import DTYPES, choose_device
from fastat.methods.registry import METHODS
from fastat.methods.toolkit.net import Net
from fastat.training.ranks import Ranks

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("method", ["fgsm-mep", "free-at", "fgsm-ga"])
def test_reduced_precision_learns_like_fp32(method, precision, device, tmp_path):
    """With no BatchNorm, only weights that the passes really use can lower the loss."""
    gains, types, module = {}, set(), tiny.network(batch_norm=False)
    module[0].register_forward_hook(lambda _, inputs, output: types.add(output.dtype))
    for name in "fp32", precision:
        settings = tiny.eventful(method) | {"precision": name, "epochs": 5, "lr": 0.02, "crop": 0, "device": device}
        run = fastat.train(tiny.images(72), method=method, backbone=module, out=tmp_path / name, **settings)
        losses = [epoch["loss"] for epoch in outcome(run.folder)["epochs"]]
        gains[name] = losses[0] - losses[-1]
    assert types == {torch.float32, DTYPES[precision]}
    assert gains[precision] > 0.7 * gains["fp32"] > 0.03  # fp16 skips some updates while it finds its scale


def test_small_input_gradients_survive_fp16():
    module, x = tiny.network(batch_norm=False), (tiny.images()[0] / 255).requires_grad_()
    nets = Net(module), Net(module, torch.float16, torch.GradScaler("cpu"))
    exact, reduced = (net.gradient(1e-7 * net(x)[:, 0].sum(), x) for net in nets)
    assert (exact - reduced).norm() < 0.01 * exact.norm()


def test_an_fp16_overflow_skips_the_update():
    loop = tiny.make_loop("fgsm-mep", precision="fp16")
    loop.update.scaler.load_state_dict(loop.update.scaler.state_dict() | {"scale": 2.0**40})
    loop.train_on(next(loop.feed.epoch(0, 0)))
    tiny.assert_identical(list(loop.model.parameters()), list(tiny.network().parameters()))
    assert loop.update.scaler.get_scale() == 2.0**39
    assert all(memory.rows.isfinite().all() for memory in loop.ctx.memory.values())


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_and_resumes_on_a_gpu(method, tmp_path):
    settings, before = {"device": "cuda", "precision": "auto", "backbone": "resnet18"}, torch.cuda.get_rng_state()
    train_until(4, tmp_path, method, **settings)
    run = train(tmp_path, method, **settings)
    assert run.record.hardware.device == "cuda"
    assert fastat.load_model(run.last)(torch.zeros(2, *tiny.SHAPE)).isfinite().all()
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.gpu
@pytest.mark.parametrize("method", [method for method in METHODS if method != "nuat"])
def test_an_ordinary_step_never_waits_for_the_gpu(method):
    loop = tiny.make_loop(method, ranks=Ranks(choose_device("cuda")), precision="auto")
    batches = loop.feed.epoch(0, 0)
    loop.train_on(next(batches))
    torch.cuda.set_sync_debug_mode("error")
    try:
        loop.train_on(next(batches))
    finally:
        torch.cuda.set_sync_debug_mode("default")
