import pytest
import tiny
import torch
from torch import nn

from fastat.config.spec import resolve
from fastat.training.muon import Muon, orthogonalise
from fastat.training.optimiser import choose_rules

SETTINGS = resolve("sprint", "resnet18", None, "cifar10", {"precision": "fp32"}).settings


@pytest.mark.parametrize("shape", [(4, 18), (18, 4), (1, 9)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@tiny.seeded()
def test_singular_vectors_stay_and_singular_values_near_1(shape, dtype):
    matrices = 1e-6 * torch.randn(3, *shape)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalise(matrices, dtype) @ right.mT
    values = core.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.65 and values.max() < 1.25
    assert (core - values.diag_embed()).abs().max() < 0.06


@tiny.seeded()
def test_steps_follow_torchs_own_muon_and_keep_each_norm():
    ours = [nn.Parameter(torch.randn(4, 3, 3, 3).contiguous(memory_format=torch.channels_last)) for _ in range(2)]
    rule = Muon(ours, SETTINGS)
    theirs = [nn.Parameter(torch.zeros(4, 27)) for _ in ours]
    reference = torch.optim.Muon(theirs, lr=1, weight_decay=0, momentum=0.9)
    for _ in range(3):
        before = [weight.detach().flatten(1).clone() for weight in ours]
        for weight, twin in zip(ours, theirs, strict=True):
            weight.grad = torch.randn_like(weight)
            twin.grad, twin.data = weight.grad.flatten(1).clone(), torch.zeros(4, 27)
        reference.step()
        with torch.no_grad():
            rule.step(torch.tensor(SETTINGS.lr), 0.9, None)
        for weight, old, direction in zip(ours, before, theirs, strict=True):
            expected = old + SETTINGS.muon * old.norm() / 2 * direction.detach()
            moved = weight.detach().flatten(1)
            assert (moved - expected * old.norm() / expected.norm()).norm() < 0.05 * (moved - old).norm()
            torch.testing.assert_close(moved.norm(), old.norm())


@torch.no_grad()
def test_an_overflow_or_a_zero_gradient_changes_nothing():
    weight = nn.Parameter(torch.ones(2, 2, 1, 1))
    rule = Muon([weight], SETTINGS)
    for gradient, overflow in (torch.inf, 1.0), (0.0, 0.0):
        weight.grad = torch.full_like(weight, gradient)
        rule.step(torch.tensor(0.1), 0.9, torch.tensor(overflow))
        assert weight.eq(1).all() and rule.velocities[0].eq(0).all()


def test_muon_takes_the_convolutions_after_the_first():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 5, 3), nn.Conv2d(5, 6, 3).requires_grad_(False))
    nn.init.zeros_(model.append(nn.Conv2d(6, 7, 1, bias=False))[-1].weight)
    sgd, muon = choose_rules(model, SETTINGS)
    assert [tuple(weight.shape) for weight in muon.weights] == [(5, 4, 3, 3)] and len(sgd.weights) == 4
