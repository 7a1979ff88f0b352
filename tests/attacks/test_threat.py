import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from victims import as_target, linear, lowest_margins, own_labels

from fastat import FastatError
from fastat.attacks.hunt import attempt
from fastat.threat import Ball, signs
from fastat.values import format_radius, parse_radius


def tensors(low, high):
    return arrays("float32", (2, 1, 2, 2), elements=st.floats(low, high, width=32)).map(torch.from_numpy)


balls = st.floats(0, 0.99).map(Ball)


@given(balls, tensors(0, 1), tensors(-2, 2))
def test_projection_gives_the_nearest_allowed_point(ball, x, delta):
    projected = ball.project(x, delta)
    assert ball.contains(x, x + projected).all()
    assert torch.equal(ball.project(x, projected), projected)
    torch.testing.assert_close(x + projected, (x + delta).clamp((x - ball.eps).clamp(0), (x + ball.eps).clamp(max=1)))


@given(balls, tensors(0, 1), tensors(-1, 1), st.floats(0, 1))
@tiny.seeded()
def test_a_step_from_a_random_start_is_allowed_and_never_descends(ball, x, gradient, size):
    start = ball.random_start(x)
    end = ball.ascend(x, start, gradient, size)
    assert ball.contains(x, x + start).all() and ball.contains(x, x + end).all()
    assert ((end - start) * gradient >= 0).all()
    assert (end - start).abs().max() <= size + 1e-6


@tiny.seeded()
def test_noise_has_the_stated_distribution():
    like, levels = torch.empty(20_000), torch.linspace(0, 1, 11)
    torch.testing.assert_close(Ball(0.5).uniform(like).quantile(levels), levels - 0.5, atol=0.02, rtol=0)
    values, counts = signs(like).unique(return_counts=True)
    assert values.tolist() == [-1, 1]
    assert counts.min() > 9_700


@pytest.mark.parametrize("direction", [1, -1])
def test_rounding_rejects_no_valid_step_and_admits_no_longer_one(direction):
    x, ball = torch.arange(256).view(-1, 1, 1, 1) / 255, Ball(8 / 255)
    assert ball.contains(x, (x + direction * 8 / 255).clamp(0, 1)).all()
    assert not ball.contains(x, x + direction * (8 / 255 + 1e-4)).any()


@pytest.mark.parametrize(("pixel", "candidate"), [(0.0, -0.001), (1.0, 1.001), (0.5, torch.nan)])
def test_nothing_outside_the_pixel_range_is_allowed(pixel, candidate):
    assert not Ball(0.1).contains(torch.tensor([[0.5, pixel]]), torch.tensor([[0.5, candidate]]))


def test_an_example_outside_the_ball_breaks_nothing():
    model = linear()
    x, y = own_labels(model)
    far = lowest_margins(model, x, y, 0.9)[1][torch.arange(len(x)), 1 - y]
    for eps, survives in (0.1, True), (0.9, False):
        target = as_target(model, 2, eps)
        robust, examples, _ = attempt(target, lambda hunt: hunt.submit(hunt.left(), far), x, y, target.correct(x, y), 0)
        assert robust.tolist() == [survives] * len(x)
        assert torch.equal(examples, x if survives else far)


def test_a_radius_keeps_its_exact_value():
    assert (parse_radius("8/255"), parse_radius("0.031")) == (8 / 255, 0.031)
    assert (format_radius(8 / 255), format_radius(0.031)) == ("8/255", "0.031 (7.9/255)")


@pytest.mark.parametrize(
    ("text", "message"),
    [("8", "did you mean 8/255"), ("-1/255", "negative"), *[(bad, "finite") for bad in ("nan", "8/0", "2**-5")]],
)
def test_a_bad_radius_is_refused(text, message):
    with pytest.raises(FastatError, match=message):
        parse_radius(text)
