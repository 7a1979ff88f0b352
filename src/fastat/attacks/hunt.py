"""The search for adversarial examples: who is broken so far, and which precision each query gets."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from fastat.attacks.losses import margin, margins, wrong
from fastat.attacks.passes import Loss, Passes
from fastat.attacks.target import Target

# Within so many times the cheap copy's rounding noise of the boundary, a gradient attack goes on in fp32.
DOUBT = 16.0
FEW = 6  # so many rows cost less in an fp32 pass that runs anyway than in a cheap pass of their own

# PGD paths already walked, by their settings: their length, how many points each image withstood, and what broke it.
Paths = dict[object, tuple[int, Tensor, Tensor]]


@dataclass
class Hunt:
    """One attack on correctly classified images. Only an example that the target confirms is kept."""

    target: Target
    x: Tensor
    y: Tensor
    generator: torch.Generator
    paths: Paths = field(default_factory=dict)
    tally: Counter[str] = field(default_factory=Counter)  # counts that the attack reports

    def __post_init__(self) -> None:
        self.found = self.x.clone()
        self.broken = torch.zeros_like(self.y, dtype=torch.bool)

    def left(self) -> Tensor:
        return (~self.broken).nonzero()[:, 0]

    def submit(self, images: Tensor, points: Tensor) -> None:
        """Keep those of `points` that break their image. An image may come several times; its first success counts."""
        won = self.target.breaks(self.x[images], self.y[images], points)
        for image, point in reversed(list(zip(images[won].tolist(), points[won], strict=True))):
            self.found[image], self.broken[image] = point, True


class Oracle:
    """Answers one run's queries, a row for each of `images`. A broken image's row costs nothing, and holds zeros.

    A row runs on the cheap copy until its margin comes within `doubt` times that copy's noise, and in fp32 from
    that very query on. So rounding never decides whether a point is adversarial, nor steers the last steps to it.
    """

    def __init__(self, hunt: Hunt, images: Tensor, doubt: float = DOUBT) -> None:
        self.hunt, self.images, self.x, self.y = hunt, images, hunt.x[images], hunt.y[images]
        self.fast = hunt.target.fast
        self.band = doubt * max(self.fast.noise, 1e-30)
        self.precise = torch.full_like(self.y, self.fast.cheap is None or doubt == torch.inf, dtype=torch.bool)
        self.highest = self.x.new_full((len(images), hunt.target.classes), -torch.inf)  # each class's margin, so far

    @property
    def open(self) -> Tensor:
        return ~self.hunt.broken[self.images]

    def ask(self, points: Tensor, loss: Loss | None = None, only: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The logits at `points`, and the gradient of `loss` if there is one. `only` leaves out further rows."""
        logits = torch.zeros_like(self.highest)
        gradient = points.new_empty(len(points), 0) if loss is None else torch.zeros_like(points)
        asked = self.open if only is None else self.open & only

        def run(passes: Passes, chosen: Tensor) -> None:
            if len(rows := chosen.nonzero()[:, 0]):
                logits[rows], gradient[rows] = passes.run(points[rows], loss, rows)
                if len(fooled := rows[wrong(logits[rows], self.y[rows])]):
                    self.hunt.submit(self.images[fooled], points[fooled])

        if self.fast.cheap:
            self.precise |= (self.open & self.precise).any() & ((self.open & ~self.precise).sum() <= FEW)
            run(self.fast.cheap, asked & ~self.precise)
            self.precise |= asked & (margin(logits, self.y) > -self.band)
        run(self.fast.exact, asked & self.precise & self.open)
        self.highest = torch.where(asked[:, None], self.highest.maximum(margins(logits, self.y)), self.highest)
        return logits, gradient


class Attempt(NamedTuple):
    robust: Tensor
    examples: Tensor  # the adversarial image where one was found, else the clean one
    tally: Counter[str]


def attempt(
    target: Target,
    search: Callable[[Hunt], None],
    x: Tensor,
    y: Tensor,
    correct: Tensor,
    seed: int,
    paths: Paths | None = None,
) -> Attempt:
    """Attack the `correct` images. Attempts on the same images and seed may share `paths`."""
    attacked = correct.nonzero()[:, 0]
    generator = torch.Generator(x.device).manual_seed(seed)
    hunt = Hunt(target, x[attacked], y[attacked], generator, {} if paths is None else paths)
    if target.ball.eps > 0 and len(attacked) > 0:
        with torch.no_grad():
            search(hunt)
    return Attempt(correct.index_put((attacked,), ~hunt.broken), x.index_put((attacked,), hunt.found), hunt.tally)
