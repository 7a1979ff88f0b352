import pytest
import tiny
import torch
from pyautoattack import AutoAttack
from scipy.spatial import KDTree
from victims import Apply, as_target, hunt, inputs_of, linear, lowest_margins, own_labels

import fastat
from fastat.attacks.losses import margin
from fastat.attacks.registry import parse_attack

EPS = 0.02
# The whole suite runs on its standard budget, which leaves a smaller one enough for its slow parts.
PARTS = {
    "autoattack": None,
    "apgd-ce": "apgd-ce",
    "apgd-t:steps=10": "apgd-t",
    "fab:steps=10": "fab-t",
    "square:queries=200": "square",
}


@pytest.mark.parametrize("name", PARTS)
@tiny.seeded()
@tiny.float64()
def test_a_survivor_gets_every_query_of_the_stock_package(name):
    """The package computes in fp32, and the model here in float64, so that no query hangs on the batch's rounding."""
    network = tiny.network(classes=10).eval().requires_grad_(False)
    torch.set_default_dtype(torch.float32)
    model = Apply(lambda x: network(x.double()).float())
    x, y = own_labels(model, 8)
    seen = inputs_of(model)
    ours = hunt(name, as_target(model, 10, EPS), x, y, seed=5)
    our_queries = torch.cat(seen).detach()
    seen.clear()

    seed = int(torch.randint(2**31, (), generator=torch.Generator().manual_seed(5)))
    stock = AutoAttack(model, eps=EPS, norm="Linf", version="standard", seed=seed)
    if PARTS[name]:
        stock.attacks_to_run = [PARTS[name]]
        stock.apgd_targeted.n_iter, stock.fab.n_iter, stock.square.n_queries = 10, 10, 200
    _, predicted = stock.run_standard_evaluation(x, y)
    assert 0 < (predicted == y).sum() < len(x)
    assert torch.equal(ours.broken, predicted != y)
    assert len(our_queries) < sum(map(len, seen))
    theirs = torch.cat(seen).detach().flatten(1)
    of_survivors = ~ours.broken[torch.cdist(theirs, x.flatten(1)).argmin(1)]
    within = torch.cdist(theirs, x.flatten(1), torch.inf).amin(1) < 4 * EPS  # FAB roams so far that it is no one's
    assert (of_survivors & within).sum() > 20
    assert KDTree(our_queries.flatten(1)).query(theirs[of_survivors & within])[0].max() < 1e-5


def test_fabs_examples_lie_clear_of_the_boundary():
    """So they fool the model in any batch. FAB alone stops within 5e-5 of it here."""
    model = linear(10)
    x, y = own_labels(model, 64)
    result = fastat.evaluate(model, x, y, eps=EPS, attacks=["fab"], keep_examples=True)
    broken = ~result.robust["fab"]
    assert broken.sum() > 10
    assert margin(model(result.examples["fab"]), y)[broken].min() > 5e-4


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_few_classes_reach_the_optimum_and_name_the_substitute_loss(classes):
    model = linear(classes)
    x, y = own_labels(model, 12)
    result = fastat.evaluate(model, x, y, eps=0.03, attacks=["apgd-t", "screen"])
    robust = lowest_margins(model, x, y, 0.03)[0].amin(1) > 0
    assert 0 < robust.sum() < len(x)
    assert torch.equal(result.robust["apgd-t"], robust) and torch.equal(result.robust["screen"], robust)
    for described in result.attacks["apgd-t"], parse_attack("autoattack")[1].describe(as_target(model, classes, EPS)):
        assert ("not standard AutoAttack" in described.get("note", "")) == (classes < 4)
        assert ("targeted margin" in described["loss"]) == (classes < 4)


def test_a_changed_budget_is_never_labelled_standard():
    label, attack = parse_attack("square:queries=10")
    assert label == "square:queries=10"
    assert "not standard" in attack.describe(as_target(linear(10), 10, EPS))["note"]
