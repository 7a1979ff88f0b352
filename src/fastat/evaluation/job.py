"""Evaluate a weight file on a prepared test split, resumably and in shards."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from fastat.attacks.fast_copy import PRECISIONS
from fastat.attacks.registry import Attack, Transfer, parse_attacks
from fastat.config.identity import EVALUATION_REVISION, attack_id, attacks_id
from fastat.config.spec import backbone_code
from fastat.data.content import CUSTOM
from fastat.data.prepared import open_split, read_record
from fastat.data.sampling import balanced_sample
from fastat.errors import FastatError, known
from fastat.evaluation.chunks import bits_of, chunk_count, chunks, longest_first, require_surrogate, under_attack
from fastat.evaluation.outcomes import chunk_outcome, finished_outcomes
from fastat.evaluation.summary import summarise
from fastat.files import digest
from fastat.formats.dataset import DataRef
from fastat.formats.result import Result
from fastat.formats.run import RESULTS_FOLDER
from fastat.formats.weights import IMPORTED, WeightsHeader
from fastat.hardware import choose_device, device_name
from fastat.models.registry import spelled
from fastat.models.weights import load_model
from fastat.progress import progress
from fastat.threat import DEFAULT_EPS


@dataclass(frozen=True)
class Request:
    weights: Path
    data: Path
    attacks: Sequence[str]
    eps: float | None = None  # if unset, the radius that the weights were trained for
    limit: int | None = None
    seed: int = 0
    surrogate: Path | None = None
    miniature: bool = False
    expect: str | None = None  # the id that a workflow planned for these attacks
    precision: str | None = None  # of the search; if unset, fp32 for weights trained with precision=fp32, else auto
    factory: str | None = None  # the `module:factory` of the weights, if they are of the user's own model
    surrogate_factory: str | None = None


def evaluate_file(
    request: Request, *, device: str = "auto", state: Path | None = None, shard: tuple[int, int] = (0, 1)
) -> Result | None:
    """Outcomes are kept in `state`, under a hash of all that determines them, and are never computed twice.

    A `shard` (i, n) fills in every n-th chunk from the i-th and returns nothing; a later whole call gathers them.
    """
    chosen = choose_device(device)
    header, data = WeightsHeader.read(request.weights), DataRef.model_validate(read_record(request.data).model_dump())
    attacks = parse_attacks(request.attacks, miniature=request.miniature)
    require_surrogate(attacks, request.surrogate)
    surrogate_header = WeightsHeader.read(request.surrogate) if request.surrogate else None
    for path, described in (request.weights, header), (request.surrogate, surrogate_header):
        if described:
            _require_fit(path, described, data)
    trained_eps = header.run.settings["eps"] if header.run else DEFAULT_EPS
    eps = trained_eps if request.eps is None else request.eps
    plain = header.run is not None and header.run.settings["precision"] == "fp32"
    precision = known("precision", request.precision or ("fp32" if plain else "auto"), PRECISIONS)
    if request.expect not in (None, attacks_id(attacks, eps, request.limit, request.seed)):
        raise FastatError("the attacks' code changed after this evaluation was planned; start the workflow again")

    model = load_model(request.weights, request.factory)
    surrogate = load_model(request.surrogate, request.surrogate_factory) if request.surrogate else None
    built = [(header, _code(request.factory))]
    built += [(surrogate_header, _code(request.surrogate_factory))] if surrogate_header else []
    edited = [one.architecture.backbone for one, code in built if one.architecture.code not in (None, code)]
    if edited and request.expect:
        raise FastatError(f"{edited[0]} changed after this evaluation was planned; start the workflow again")

    split = open_split(request.data, "test")
    limit = request.limit if request.limit is not None and request.limit < len(split) else None
    indices = None if limit is None else balanced_sample(split.labels, limit, request.seed)
    split = split if indices is None else split.subset(indices)

    def key_of(attack: Attack) -> str:
        models = built if isinstance(attack, Transfer) else built[:1]
        weights = [[one.digest, one.architecture.model_dump() | {"code": code}] for one, code in models]
        return digest([weights, data.fingerprint, attack_id(attack, eps, limit, request.seed), precision])

    keys = {name: key_of(attack) for name, attack in attacks.items()}
    finished = finished_outcomes(request.weights.parent / RESULTS_FOLDER) if state else {}
    outcomes = {name: [finished[key]] if key in finished else [] for name, key in keys.items()}
    left = {name: attack for name, attack in attacks.items() if not outcomes[name]}

    mine = range(shard[0], chunk_count(split), shard[1])
    with (
        under_attack(model, surrogate, split, chosen, eps, precision) as target,
        progress("attacking", len(mine) * len(left)) as advance,
    ):
        clean = torch.empty(len(split), dtype=torch.bool)
        for number, chunk in enumerate(chunks(target, split, request.seed)):
            if number in mine:
                clean[chunk.indices] = chunk.correct.cpu()
                for name, attack in longest_first(left):
                    outcomes[name].append(chunk_outcome(chunk, number, name, attack, state and state / keys[name]))
                    advance(1)
        if shard[1] > 1:
            return None
        summary = summarise(target, split, request.seed, attacks, clean, outcomes)

    described_attacks = {
        name: summary.attacks[name]
        | {"id": keys[name]}
        | ({"surrogate": surrogate_header.digest} if surrogate_header and isinstance(attack, Transfer) else {})
        for name, attack in attacks.items()
    }
    return Result(
        accuracy=summary.accuracy,
        interval=summary.interval,
        warnings=summary.warnings
        + [f"The model's code is not that which made its weights: {name}." for name in edited],
        images=len(split),
        eps=eps,
        seed=request.seed,
        revision=EVALUATION_REVISION,
        miniature=request.miniature or data.partial or bool(header.run and header.run.settings["miniature"]),
        attacks=described_attacks,
        device=device_name(chosen),
        data=data,
        weights=header,
        indices=None if indices is None else indices.tolist(),
        robust={name: bits_of(flags) for name, flags in summary.robust.items()},
        examples=[
            example.model_copy(update={"attack": name})
            for name, parts in outcomes.items()
            for example in parts[0].examples
        ],
    )


def _code(factory: str | None) -> str | None:
    """A digest of the factory as it is now. The same tensors give other logits in other code."""
    return factory and backbone_code(spelled(factory, pretrained=None))


def _require_fit(path: Path | None, header: WeightsHeader, data: DataRef) -> None:
    arch = header.architecture
    if (arch.shape, arch.classes) != (data.shape, len(data.classes)):
        raise FastatError(
            f"{path} is for {arch.classes} classes of shape {arch.shape}, "
            f"but the data has {len(data.classes)} of shape {data.shape}"
            + "; give the --size that it was trained with"
            * (arch.shape[1:] != data.shape[1:] and data.name == CUSTOM)
        )
    # Runs on tensors have numbers for names, which say nothing about their classes.
    if header.run and header.run.data.classes not in (data.classes, [str(k) for k in range(arch.classes)]):
        raise FastatError(f"{path} was trained on other classes than the data has")
    # A source without a test split is divided differently once its images change.
    trained = header.run and header.run.method != IMPORTED and header.run.data
    if trained and data.held_out and trained.fingerprint != data.fingerprint:
        raise FastatError(
            f"{path} was trained on other data, and fastat made this test split itself, so it may hold images that "
            "were trained on; evaluate on the data of the training, or on a source with a test split of its own"
        )
