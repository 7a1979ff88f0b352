"""Models to attack."""

import tiny
import torch
from torch import nn

from fastat.attacks.fast_copy import FastCopy
from fastat.attacks.hunt import Hunt
from fastat.attacks.passes import Passes
from fastat.attacks.registry import parse_attack
from fastat.attacks.target import Target
from fastat.threat import Ball


def linear(classes=2):
    with tiny.seeded():
        return nn.Sequential(nn.Flatten(), nn.Linear(48, classes)).eval()


def own_labels(model, count=24):
    """Pixels, with labels that `model`, in eval mode, gets right. Every other image is close to its boundary."""
    pool = tiny.images(10 * count)[0] / 255
    with torch.no_grad():
        top, labels = model(pool).topk(2)
    nearest = (top[:, 0] - top[:, 1]).argsort()
    chosen = torch.stack([nearest, nearest.flip(0)], 1).flatten()[:count]
    return pool[chosen], labels[chosen, 0]


def lowest_margins(model, x, y, eps):
    """For a linear model: each image's lowest lead over each class, and the corner of the ball that attains it."""
    weight, bias = model[1].weight.detach(), model[1].bias.detach()
    lead = weight[y, None] - weight
    corners = (x.flatten(1)[:, None] - eps * lead.sign()).clamp(0, 1)
    margins = (lead * corners).sum(2) + bias[y, None] - bias
    return margins.scatter(1, y[:, None], torch.inf), corners.view(len(x), -1, *x.shape[1:])


def as_target(model, classes, eps, surrogate=None):
    """Without copies, so that every pass goes through `model` itself."""
    own, other = FastCopy(Passes(model)), surrogate and FastCopy(Passes(surrogate))
    return Target(own.exact, own, classes, Ball(eps), torch.device("cpu"), other)


def hunt(name, target, x, y, seed=0):
    """The finished hunt of an attack on correctly classified images."""
    made = Hunt(target, x, y, torch.Generator().manual_seed(seed))
    with torch.no_grad(), tiny.seeded():
        parse_attack(name)[1](made)
    return made


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def inputs_of(model):
    """A list that fills with the model's inputs."""
    seen = []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone()))
    return seen


# Every attack but the whole of AutoAttack, on a small budget.
CHEAP = [
    "fgsm",
    "pgd-5x2",
    "cw",
    "apgd-ce:steps=5",
    "apgd-t:steps=5,targets=2",
    "fab:steps=5,targets=2",
    "square:queries=30",
    "transfer:restarts=2,steps=3",
]
