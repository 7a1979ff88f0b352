"""The attacks, by name, with their settings: `cw`, `pgd-50x10`, `cw:steps=30,step=1/255`."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self

from fastat.attacks.autoattack import QUERIES, STANDARD, STEPS, TARGETS, autoattack
from fastat.attacks.hunt import DOUBT, Hunt
from fastat.attacks.losses import DLR_CLASSES, cross_entropy, margin
from fastat.attacks.pgd import pgd
from fastat.attacks.screen import screen
from fastat.attacks.target import Target
from fastat.attacks.transfer import transfer
from fastat.errors import known, unknown, within
from fastat.values import Count, Positive, Radius, Strict


class Attack(Strict):
    """An attack with all its settings."""

    MINIATURE: ClassVar[dict[str, int]] = {"restarts": 2}

    @abstractmethod
    def __call__(self, hunt: Hunt) -> None:
        """Break as many of the hunt's images as it can."""

    @abstractmethod
    def describe(self, target: Target) -> dict[str, Any]:
        """What a result records of the attack."""

    def precision(self, target: Target) -> str:
        """The lowest precision in which it searches."""
        return target.fast.precision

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

    def __call__(self, hunt: Hunt) -> None:
        pgd(
            hunt,
            steps=self.steps,
            step=self.step_size(hunt.target),
            restarts=self.restarts,
            loss=cross_entropy if self.loss == "ce" else margin,
            random_start=self.random_start,
            doubt=math.inf if self.steps == 1 else DOUBT,
        )

    def precision(self, target: Target) -> str:
        """A single step has no later one to mend its rounding."""
        return "fp32" if self.steps == 1 else super().precision(target)


class Transfer(Stepped):
    def __call__(self, hunt: Hunt) -> None:
        transfer(hunt, steps=self.steps, step=self.step_size(hunt.target), restarts=self.restarts)

    def precision(self, target: Target) -> str:
        assert target.surrogate is not None
        return target.surrogate.precision


class Screen(Attack):
    """Its settings are AutoAttack's, to which it escalates."""

    MINIATURE: ClassVar[dict[str, int]] = {"steps": 5, "targets": 2, "queries": 20}

    steps: Count = STEPS
    targets: Count = TARGETS
    queries: Count = QUERIES

    def __call__(self, hunt: Hunt) -> None:
        screen(hunt, **self.model_dump())

    def describe(self, target: Target) -> dict[str, Any]:
        return self.model_dump() | {"loss": "margin, targeted margin, targeted dlr", "restarts": 1}


class Auto(Attack):
    MINIATURE: ClassVar[dict[str, int]] = Screen.MINIATURE

    parts: tuple[str, ...]
    steps: Count = STEPS
    targets: Count = TARGETS
    queries: Count = QUERIES

    def budget(self, target: Target) -> dict[str, Any]:
        return self.model_dump() | {"targets": min(self.targets, target.classes - 1)}

    def __call__(self, hunt: Hunt) -> None:
        autoattack(hunt, hunt.left(), **self.budget(hunt.target))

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
    "screen": ("Nearly AutoAttack's result at a fraction of its cost; not AutoAttack", Screen(), ()),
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
