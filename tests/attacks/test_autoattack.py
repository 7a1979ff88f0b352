import pytest
import tiny
import torch
from pyautoattack import AutoAttack
from victims import inputs_of, linear, lowest_margins, own_labels

import fastat
from fastat.attacks.registry import parse_attack
from fastat.attacks.target import Target
from fastat.threat import Ball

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
def test_the_stock_package_makes_the_same_queries_and_examples(name):
    model = linear(10).requires_grad_(False)
    x, y = own_labels(model, 8)
    seen = inputs_of(model)
    ours = parse_attack(name)[1](Target(model, 10, Ball(EPS)), x, y, torch.Generator().manual_seed(5))
    our_queries = torch.cat(seen)
    seen.clear()

    seed = int(torch.randint(2**31, (), generator=torch.Generator().manual_seed(5)))
    stock = AutoAttack(model, eps=EPS, norm="Linf", version="standard", seed=seed)
    if PARTS[name]:
        stock.attacks_to_run = [PARTS[name]]
        stock.apgd_targeted.n_iter, stock.fab.n_iter, stock.square.n_queries = 10, 10, 200
    theirs, predicted = stock.run_standard_evaluation(x, y)
    assert 0 < (predicted == y).sum() < len(x)
    assert torch.equal(ours, theirs)
    assert torch.equal(our_queries, torch.cat(seen))


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_few_classes_reach_the_optimum_and_name_the_substitute_loss(classes):
    model = linear(classes)
    x, y = own_labels(model, 12)
    result = fastat.evaluate(model, x, y, eps=0.03, attacks=["apgd-t", "autoattack"] if classes == 2 else ["apgd-t"])
    robust = lowest_margins(model, x, y, 0.03)[0].amin(1) > 0
    assert 0 < robust.sum() < len(x)
    for name, described in result.attacks.items():
        assert torch.equal(result.robust[name], robust)
        assert ("not standard AutoAttack" in described.get("note", "")) == (classes < 4)
        assert ("targeted margin" in described["loss"]) == (classes < 4)


def test_a_changed_budget_is_never_labelled_standard():
    label, attack = parse_attack("square:queries=10")
    assert label == "square:queries=10"
    assert "not standard" in attack.describe(Target(linear(10), 10, Ball(EPS)))["note"]
