"""Named training protocols."""

from dataclasses import dataclass, field
from typing import Any

from fastat.threat import DEFAULT_EPS


@dataclass(frozen=True)
class Recipe:
    summary: str
    settings: dict[str, Any]
    by_data: dict[str, dict[str, Any]] = field(default_factory=dict)

    def on(self, data: str) -> dict[str, Any]:
        """All settings for a data set of this name."""
        return _SHARED | self.settings | self.by_data.get(data, {}) | _EVERY_RECIPE_BY_DATA.get(data, {})


_SHARED = {
    "batch_size": 128,
    "lr": 0.1,
    "schedule": "step",
    "peak": 0.4,
    "momentum": 0.9,
    "weight_decay": 5e-4,
    "crop": 4,
    "flip": True,
    "eps": DEFAULT_EPS,
    "switch": 0.7,
    "width": 64,
}
_NO_AUGMENTATION = {"crop": 0, "flip": False}
_EVERY_RECIPE_BY_DATA = {"digits": _NO_AUGMENTATION}  # a mirrored or half-cropped digit is another digit
_LI = {"epochs": 100, "drops": [0.5, 0.75], "normalise": True, "preact": "rice"}

RECIPES = {
    "jia": Recipe(
        "Jia 2022: 110 epochs, drops after 100 and 105, no normalisation",
        {"epochs": 110, "drops": [100 / 110, 105 / 110], "normalise": False, "preact": "jia"},
        {"tiny-imagenet": _NO_AUGMENTATION, "imagenet": {"epochs": 90, "drops": [30 / 90, 60 / 90], "batch_size": 256}},
    ),
    "li": Recipe("Li 2020: 100 epochs, drops after 50 and 75, normalised inputs", _LI),
    "li-cyclic": Recipe(
        "Li 2020, FastAdv: 30 epochs, the rate climbing to 0.2 over 12",
        _LI | {"epochs": 30, "schedule": "cyclic", "lr": 0.2},
    ),
    "triangle": Recipe(
        "N-FGSM, AAER and ELLE: 30 epochs, the rate climbing to 0.2 over 15",
        _LI | {"epochs": 30, "schedule": "cyclic", "lr": 0.2, "peak": 0.5},
    ),
    "huang": Recipe("ATAS: 30 epochs, drops after 24 and 28", _LI | {"epochs": 30, "drops": [24 / 30, 28 / 30]}),
    "zhang": Recipe(
        "TRADES: 76 epochs, a drop for the last 2, weight decay 2e-4",
        _LI | {"epochs": 76, "drops": [74 / 76], "weight_decay": 2e-4, "normalise": False},
    ),
    "fastat-benchmark": Recipe(
        "The FastAT Benchmark: 100 epochs of one cycle; the better of the weights and their average",
        _LI
        | {"schedule": "one-cycle", "peak": 0.3, "drops": [], "normalise": False}
        | {"average": 0.9995, "select_from": "both"},
    ),
    "sprint": Recipe(
        "Our own, for the most robustness in the least time: 8 epochs of Muon, a climbing radius, and no crop",
        _LI | {"epochs": 8, "schedule": "cyclic", "peak": 0.1, "drops": [], "muon": 0.05, "ramp": 0.5, "crop": 0},
    ),
}
