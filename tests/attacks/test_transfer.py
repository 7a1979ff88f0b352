import pytest
import tiny
import torch
from victims import as_target, hunt, inputs_of, linear, own_labels

import fastat

EPS = 8 / 255


@tiny.float64()
def test_it_follows_ods_and_takes_no_gradient_of_the_target():
    model, surrogate = linear(tiny.CLASSES), tiny.network().eval()
    x, y = own_labels(model)
    generator, true = torch.Generator().manual_seed(0), torch.eye(tiny.CLASSES)[y]
    expected, robust = x.clone(), torch.ones(len(x), dtype=torch.bool)
    for _ in range(20):
        w = torch.empty_like(true).uniform_(-1, 1, generator=generator)
        point = (x + torch.empty_like(x).uniform_(-EPS, EPS, generator=generator)).clamp(0, 1)
        for step in range(22):
            h = surrogate(point.requires_grad_())
            objective = (w * h).sum() if step < 2 else ((h - 1e9 * true).amax(1) - (h * true).sum(1)).sum()
            point = point + (EPS if step < 2 else 2 / 255) * torch.autograd.grad(objective, point)[0].sign()
            point = point.clamp(x - EPS, x + EPS).clamp(0, 1).detach()
        expected[robust] = point[robust]
        robust &= model(point).argmax(1) == y
    assert 0 < robust.sum() < len(x)

    seen = inputs_of(model)
    made = hunt("transfer", as_target(model, tiny.CLASSES, EPS, surrogate), x, y)
    assert torch.equal(made.broken, ~robust)
    tiny.assert_equal_in_float64(made.found[~robust], expected[~robust])
    assert len(seen) == 20
    assert not any(point.requires_grad for point in seen)


@pytest.mark.parametrize(("surrogate", "message"), [(None, "needs a surrogate"), (linear(3), "its surrogate has 3")])
def test_it_needs_a_surrogate_with_the_same_classes(surrogate, message):
    with pytest.raises(fastat.FastatError, match=message):
        fastat.evaluate(linear(), *own_labels(linear()), attacks=["transfer"], surrogate=surrogate)
