"""Signs that an evaluation overstates robustness."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from fastat.attacks.hunt import Hunt, attempt
from fastat.attacks.masking import IMAGES, probe
from fastat.attacks.registry import Attack, Auto, Pgd, Transfer
from fastat.attacks.target import Target
from fastat.data.splits import Split
from fastat.evaluation.chunks import Chunk, spread
from fastat.files import derive_seed
from fastat.stats import LEVEL, Paired

# On sound models too, Square's margin loss beats PGD's cross-entropy by a few points.
CLEAR_GAP = 0.05
SQUARE_SHARE = 0.002  # AutoAttack's authors call an evaluation unreliable once Square adds more than this


def masking_warnings(
    target: Target,
    split: Split,
    seed: int,
    attacks: Mapping[str, Attack],
    robust: Mapping[str, Tensor],
    described: Mapping[str, Mapping[str, Any]],
) -> list[str]:
    """From a probe of the model, whichever attacks ran, and from the outcomes of those that did."""
    symptoms: list[str] = []

    def record(hunt: Hunt) -> None:
        symptoms.extend(probe(hunt))

    if attacks:
        sample = Chunk(target, split, spread(split, 2 * IMAGES), derive_seed(seed, "probe"))
        attempt(target, record, sample.x, sample.y, sample.correct, sample.seed)
    symptoms += _upsets(target, attacks, robust)
    for name, attack in attacks.items():
        added = described[name]["tally"].get("broken by square", 0)
        if not _black_box(attack) and added > max(SQUARE_SHARE * len(robust[name]), 1):
            symptoms.append(f"black-box beats white-box: within {name}, Square broke {added} images that others left")
    return [f"Possible gradient masking, {symptom}." for symptom in symptoms]


def _upsets(target: Target, attacks: Mapping[str, Attack], robust: Mapping[str, Tensor]) -> Iterator[str]:
    """Attacks that should be weaker than the strongest of many gradient steps, and are clearly stronger."""
    kinds = {
        name: "black-box beats white-box" if _black_box(attack) else "one step beats many"
        for name, attack in attacks.items()
        if _black_box(attack) or (isinstance(attack, Pgd) and attack.steps == 1)
    }
    thorough = [name for name, attack in attacks.items() if name not in kinds and _thorough(attack, target)]
    if strongest := min(thorough, key=lambda name: (int(robust[name].sum()), name), default=None):
        for name, kind in kinds.items():
            only = Paired.of(robust[strongest].tolist(), robust[name].tolist())
            if only.first - only.second > CLEAR_GAP * len(robust[name]) and only.p < 1 - LEVEL:
                yield f"{kind}: {name} broke {only.first} images that {strongest} left"


def _thorough(attack: Attack, target: Target) -> bool:
    """An attack that was cut short loses to weaker ones on any model."""
    if isinstance(attack, Pgd):
        return attack.steps * attack.step_size(target) >= 2 * target.ball.eps
    return "note" not in attack.describe(target)


def _black_box(attack: Attack) -> bool:
    return isinstance(attack, Transfer) or (isinstance(attack, Auto) and attack.parts == ("square",))
