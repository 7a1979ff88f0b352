"""Ids: hashes of all that determines a run or an attack's outcome."""

from collections.abc import Mapping

from fastat.attacks.registry import Attack
from fastat.config.spec import RunSpec
from fastat.files import digest

# Raise one whenever shared code changes what it computes; tests/test_revisions.py watches that code.
TRAINING_REVISION = 2
EVALUATION_REVISION = 2


def code_id(spec: RunSpec) -> str:
    return digest([TRAINING_REVISION, spec.method_name, spec.method_code, spec.backbone, spec.backbone_code])


def run_id(spec: RunSpec, data_identity: str, own_module: str | None = None) -> str:
    """`own_module` is the digest of the user's module, if that is the backbone."""
    settings = spec.settings.model_dump(exclude_defaults=True)
    return digest([code_id(spec), own_module, data_identity, settings, spec.method.model_dump()])


def attack_id(attack: Attack, eps: float, limit: int | None, seed: int) -> str:
    """Everything about an attack's outcome except the weights, the surrogate and the data."""
    return digest([EVALUATION_REVISION, type(attack).__name__, attack.model_dump(), eps, limit, seed])


def attacks_id(attacks: Mapping[str, Attack], eps: float, limit: int | None, seed: int) -> str:
    return digest({label: attack_id(attack, eps, limit, seed) for label, attack in attacks.items()})
