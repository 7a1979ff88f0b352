"""The attacks, by name, with their settings: `cw`, `pgd-50x10`, `cw:steps=30,step=1/255`."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor

from fastat.attacks.autoattack import DLR_CLASSES, STANDARD, autoattack
from fastat.attacks.losses import cross_entropy, margin
from fastat.attacks.pgd import pgd
from fastat.attacks.target import Target
from fastat.attacks.transfer import transfer
from fastat.errors import known, unknown, within
from fastat.values import Count, Positive, Radius, Strict


class Attack(Strict):
    """An attack with all its settings."""

    MINIATURE: ClassVar[dict[str, int]] = {"restarts": 2}

    @abstractmethod
    def __call__(self, target: Target, x: Tensor, y: Tensor, generator: torch.Generator) -> Tensor:
        """A candidate for each image."""

    @abstractmethod
    def describe(self, target: Target) -> dict[str, Any]:
        """What a result records of the attack."""

    def miniature(self) -> Self:
        return self.model_copy(update={key: min(getattr(self, key), most) for key, most in self.MINIATURE.items()})


class Stepped(Attack):
    steps: Count
    restarts: Count = 1
    loss: Literal["ce", "margin"] = "ce"
    step: Radius | None = None  # in pixels; if unset, step_ratio × eps
    step_ratio: Positive = 1 / 4

    def step_size(self, target: Target) -> float:
        return self.step_ratio * target.ball.eps if self.step is None else self.step

    def describe(self, target: Target) -> dict[str, Any]:
        return self.model_dump(exclude={"step_ratio"}) | {"step": self.step_size(target)}


class Pgd(Stepped):
    random_start: bool = True

    def __call__(self, target: Target, x: Tensor, y: Tensor, generator: torch.Generator) -> Tensor:
        return pgd(
            target.model,
            x,
            y,
            generator,
            ball=target.ball,
            steps=self.steps,
            step=self.step_size(target),
            restarts=self.restarts,
            loss=cross_entropy if self.loss == "ce" else margin,
            random_start=self.random_start,
        )


class Transfer(Stepped):
    def __call__(self, target: Target, x: Tensor, y: Tensor, generator: torch.Generator) -> Tensor:
        assert target.surrogate is not None
        return transfer(
            target.model,
            x,
            y,
            generator,
            surrogate=target.surrogate,
            classes=target.classes,
            ball=target.ball,
            steps=self.steps,
            step=self.step_size(target),
            restarts=self.restarts,
        )


class Auto(Attack):
    MINIATURE: ClassVar[dict[str, int]] = {"steps": 5, "targets": 2, "queries": 20}

    parts: tuple[str, ...]
    steps: Count = 100
    targets: Count = 9
    queries: Count = 5000

    def budget(self, target: Target) -> dict[str, Any]:
        return self.model_dump() | {"targets": min(self.targets, target.classes - 1)}

    def __call__(self, target: Target, x: Tensor, y: Tensor, generator: torch.Generator) -> Tensor:
        return autoattack(
            target.model, x, y, generator, ball=target.ball, classes=target.classes, **self.budget(target)
        )

    def describe(self, target: Target) -> dict[str, Any]:
        few = target.classes < DLR_CLASSES and "apgd-t" in self.parts
        losses = {"apgd-ce": "ce", "apgd-t": "targeted margin" if few else "targeted dlr"}
        description = self.budget(target) | {
            "parts": list(self.parts),
            "loss": ", ".join(losses.get(part, "margin") for part in self.parts),
            "restarts": 1,
        }
        if few:
            description["note"] = f"not standard AutoAttack: with {target.classes} classes, a margin loss replaces DLR"
        elif self != Auto(parts=self.parts):
            description["note"] = "not standard AutoAttack: its budget was changed"
        return description


PGD_10 = Pgd(steps=10)
FGSM = Pgd(steps=1, step_ratio=1, random_start=False)

# name: (summary, the attack, the settings that users may change)
ATTACKS: dict[str, tuple[str, Attack, tuple[str, ...]]] = {
    "fgsm": ("One step of eps from the clean image", FGSM, ()),
    "pgd-N": ("N steps of eps/4 on cross-entropy, from a random start", PGD_10, ("step",)),
    "pgd-NxR": ("pgd-N with R restarts", PGD_10, ("step",)),
    "cw": ("20 PGD steps on the Carlini-Wagner margin", Pgd(steps=20, loss="margin"), ("steps", "step", "restarts")),
    "apgd-ce": ("Auto-PGD on cross-entropy", Auto(parts=("apgd-ce",)), ("steps",)),
    "apgd-t": ("Targeted Auto-PGD on the DLR loss", Auto(parts=("apgd-t",)), ("steps", "targets")),
    "fab": ("Targeted Fast Adaptive Boundary attack", Auto(parts=("fab-t",)), ("steps", "targets")),
    "square": ("Square attack: random search, no gradients", Auto(parts=("square",)), ("queries",)),
    "autoattack": ("Standard AutoAttack: the four above in turn", Auto(parts=STANDARD), ()),
    "transfer": (
        "PGD on a surrogate model, from 20 ODS starts",
        Transfer(steps=20, restarts=20, loss="margin"),
        ("steps", "step", "restarts"),
    ),
}
DEFAULT_ATTACKS = ("pgd-10", "autoattack")


def parse_attack(text: str) -> tuple[str, Attack]:
    """The attack, and its label. Changed settings are part of the label, so none can pass for the standard attack."""
    name, _, tail = "".join(text.split()).partition(":")
    fixed: dict[str, object] = {}
    if numbers := re.fullmatch(r"pgd[-_]?([0-9]+)(?:[x×]([0-9]+))?", name.lower()):
        fixed = {"steps": int(numbers[1]), "restarts": int(numbers[2] or 1)}
        kind, name = "pgd-N", f"pgd-{fixed['steps']}" + (f"x{fixed['restarts']}" if numbers[2] else "")
    else:
        named = [key for key in ATTACKS if not key.startswith("pgd")]
        name = known("attack", name, [*named, "pgd-10", "pgd-50x10"])
        if name not in named:
            return parse_attack(f"{name}:{tail}")
        kind = name
    _, attack, adjustable = ATTACKS[kind]
    given = dict(pair.partition("=")[::2] for pair in tail.split(",") if pair)
    for key in given.keys() - adjustable:
        raise unknown(f"setting of {name}", key, adjustable)
    with within(f"attack {text}"):
        attack = type(attack).parse(attack.model_dump() | fixed | given)
    settings = ",".join(f"{key}={value}" for key, value in sorted(given.items()))
    return (f"{name}:{settings}" if settings else name), attack


def parse_attacks(texts: Iterable[str], *, miniature: bool = False) -> dict[str, Attack]:
    attacks = dict(map(parse_attack, [texts] if isinstance(texts, str) else texts))
    return {label: attack.miniature() if miniature else attack for label, attack in attacks.items()}
