"""Evaluation stays in fp32 whatever the caller allows, and gives the caller's switches back."""

import pytest
import torch
from torch.backends import cuda, cudnn, mkldnn

from fastat.hardware import true_fp32

CPU = torch.device("cpu")


def switches():
    parts = cudnn.conv, cudnn.rnn, cuda.matmul, mkldnn.conv, mkldnn.matmul
    return [part.fp32_precision for part in parts], cudnn.benchmark


@pytest.fixture(autouse=True)
def restored():
    with true_fp32(CPU):
        cudnn.allow_tf32 = True
        yield


@pytest.mark.parametrize("allowed", ["highest", "high", "medium"])
def test_torch_can_still_read_its_switches_inside_and_after(allowed):
    """torch raises on reading one of its older switches if the newer ones disagree with it."""
    torch.set_float32_matmul_precision(allowed)
    before = switches()
    with true_fp32(CPU, tune=True):
        assert (cudnn.allow_tf32, cuda.matmul.allow_tf32) == (False, False)
        assert switches() == (["ieee"] * 5, True)
    assert switches() == before
    assert (cudnn.allow_tf32, torch.get_float32_matmul_precision()) == (True, allowed)


def test_a_caller_may_use_the_newer_switches():
    cudnn.conv.fp32_precision, cuda.matmul.fp32_precision, mkldnn.conv.fp32_precision = "ieee", "tf32", "bf16"
    before = switches()
    with true_fp32(CPU):
        assert switches() == (["ieee"] * 5, False)
    assert switches() == before


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_products_keep_all_their_bits(device):
    torch.set_float32_matmul_precision("medium")
    x = torch.randn(64, 64, 8, 8, generator=torch.Generator().manual_seed(0)).to(device)
    for product in lambda x: x.flatten(1) @ x.flatten(1).T, lambda x: torch.conv2d(x, x[..., :3, :3]):
        exact = product(x.double())
        with true_fp32(x.device):
            assert (product(x) - exact).norm() < 1e-5 * exact.norm()
