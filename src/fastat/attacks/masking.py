"""A quick probe for gradients that mislead an attack."""

import torch

from fastat.attacks.autoattack import draw_seed, square
from fastat.attacks.hunt import Hunt, Oracle
from fastat.attacks.losses import margin, probabilities
from fastat.attacks.passes import by_row
from fastat.attacks.pgd import walk

IMAGES, QUERIES = 16, 30
STEPS = (1 / 4,) * 8  # in radii
SHARE = 1 / 4  # of the probed images must show a symptom
CLEARLY = 0.05  # one attack beats another by this share of the clean margin
RANDOM = 1e-3  # two passes differ by this share of the logits

SYMPTOMS = {
    "softmax outputs": "the model gave probabilities, not logits",
    "random outputs": "the model gave different logits for the same image",
    "zero gradients": "the input gradient is zero or not finite",
    "one step beats many": f"one gradient step came nearer to the boundary than {len(STEPS)}",
    "black-box beats white-box": f"{QUERIES} queries came nearer to the boundary than {len(STEPS)} gradient steps",
}


def probe(hunt: Hunt) -> list[str]:
    """A sentence for each symptom in a sample of the images that are left.

    Margins are compared, not successes, so that a few images are enough.
    """
    left, target = hunt.left(), hunt.target
    if len(left) == 0:
        return []
    if target.model.fault:
        return ["zero gradients: autograd fails on the model"]
    sample = left[:: -(-len(left) // IMAGES)]
    x, y = hunt.x[sample], hunt.y[sample]
    loss = by_row(margin, y)

    def reached(sizes: tuple[float, ...] | None) -> torch.Tensor:
        """The highest margin that signed steps of these sizes find, or else Square; 0 if it breaks the image."""
        apart = Hunt(target, x, y, hunt.generator)
        oracle = Oracle(apart, apart.left())
        if sizes is None:
            torch.default_generator.manual_seed(draw_seed(hunt))
            square(oracle, QUERIES)
        else:
            walk(oracle, torch.zeros_like(x), loss, sizes)
        hunt.submit(sample[apart.broken], apart.found[apart.broken])
        return oracle.highest.amax(1).masked_fill(apart.broken, 0)

    logits, gradient = target.fast.exact.gradient(x, loss)
    many = reached(STEPS) - CLEARLY * margin(logits, y) + 4 * target.fast.noise
    shown = (
        probabilities(logits),
        (target.fast.exact(x) - logits).norm(dim=1) > RANDOM * logits.norm(dim=1),
        gradient.nan_to_num(0, 0, 0).flatten(1).eq(0).all(1),
        reached((1,)) > many,
        reached(None) > many,
    )
    return [
        f"{name}: {what}, on {int(flags.sum())} of {len(x)} images"
        for (name, what), flags in zip(SYMPTOMS.items(), shown, strict=True)
        if flags.sum() >= SHARE * len(x)
    ]
