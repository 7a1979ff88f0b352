"""Train one run, or resume it."""

import copy
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fastat.config.identity import run_id
from fastat.config.spec import RunSpec, resolve
from fastat.data.content import CUSTOM
from fastat.data.prepared import describe_tensors, open_split, read_record
from fastat.data.splits import Split, TensorSplit
from fastat.data.store import prepared_folder
from fastat.errors import FastatError
from fastat.files import SOURCE_STORE, derive_seed, digest, exclusive, remove_partial, require_absent
from fastat.formats.dataset import DatasetRecord
from fastat.formats.run import CHECKS_FILE, LOCK_FILE, METRICS_FILE, RUN_FILE, SELECTION_FILE, RunRecord
from fastat.formats.weights import Architecture
from fastat.hardware import device_name, own_randomness, reused_memory, true_fp32
from fastat.methods.toolkit.method import Method
from fastat.models import libraries
from fastat.models.classifier import Classifier, count_classes
from fastat.models.registry import BACKBONES, build_own, is_factory
from fastat.models.weights import tensor_digest
from fastat.progress import console
from fastat.threat import check_images
from fastat.training.feed import Feed, divide
from fastat.training.loop import Loop
from fastat.training.pacing import Pacer
from fastat.training.ranks import Ranks, join
from fastat.training.record import new_record, require_same_hardware, require_same_run
from fastat.training.select import select
from fastat.training.state import STATE_FILE, load_state

Data = str | os.PathLike[str] | tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Run:
    """A finished run. Pass `best` or `last` to `fastat.load_model`."""

    folder: Path
    record: RunRecord
    best: Path
    last: Path


def train(
    data: Data,
    *,
    method: str | type[Method],
    backbone: str | nn.Module,
    out: str | os.PathLike[str],
    recipe: str | None = None,
    size: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> Run:
    """Train into the folder `out`, and select best and last. Called again, it resumes.

    `data` is a prepared folder, a source as for `fastat prepare`, whose images `size` scales, or (images, labels) with
    NCHW images as uint8 or floats in [0, 1].
    `method` is a name, or your own subclass of `Method`, as itself or as `module:Class`.
    `backbone` is a name, `module:factory`, or your own module for such floats; a copy of it is trained.
    `settings` are those of `fastat train --set`, such as `epochs=10`.
    """
    folder = Path(out)
    ranks = fit(data, method, backbone, recipe, settings, folder, size=size, device=device)
    if ranks.first:
        select(folder)
    ranks.any(False)  # every rank returns a run that it can load
    return Run(folder, RunRecord.read(folder / RUN_FILE), folder / "best.safetensors", folder / "last.safetensors")


def fit(
    data: Data,
    method: str | type[Method],
    backbone: str | nn.Module,
    recipe: str | None,
    settings: Mapping[str, Any],
    folder: Path,
    *,
    size: int | None = None,
    device: str = "auto",
    expect: str | None = None,
    save_every: float | None = None,
) -> Ranks:
    """Train to the end, without selecting. With `expect`, refuse to train a run that has another id."""
    pacer, ranks = Pacer(save_every), join(device)
    named = backbone if isinstance(backbone, str) else None
    resolve(method, named, recipe, CUSTOM, settings)  # a mistake is refused before a source is decoded
    dataset, train_split, test_split = _open(data, size, speaks=ranks.first)
    network = copy.deepcopy(backbone).cpu().float() if isinstance(backbone, nn.Module) else None
    spec = resolve(method, named, recipe, dataset.name, settings)
    own = None if network is None else digest([repr(network), tensor_digest(network.state_dict())])
    identity = run_id(spec, dataset.identity, own)
    if expect not in (None, identity):
        raise FastatError(f"the code or data of run {expect} changed after it was planned; start the workflow again")
    sets = divide(spec, train_split, test_split, ranks.device)
    feed = Feed(sets.train, spec.settings, ranks)
    record = new_record(identity, spec, dataset, feed)

    with ExitStack() as stack:
        for scope in own_randomness(ranks.device), true_fp32(ranks.device, tune=True), torch.enable_grad():
            stack.enter_context(scope)
        model = build_model(spec, dataset, network)
        if ranks.first:
            stack.enter_context(exclusive(folder / LOCK_FILE, str(folder)))
            remove_partial(folder)
        ranks.any(False)
        stack.enter_context(pacer.listening())
        stack.enter_context(reused_memory())
        if (folder / RUN_FILE).exists():
            earlier = RunRecord.read(folder / RUN_FILE)
            require_same_run(earlier, record, folder)
            if earlier.finished:
                (folder / STATE_FILE).unlink(missing_ok=True)  # a kill just after the last step leaves it
                console.print(f"{folder} is already trained")
                return ranks
        elif not (folder / STATE_FILE).exists():
            require_absent(folder, [METRICS_FILE, CHECKS_FILE, SELECTION_FILE, "best.safetensors", "last.safetensors"])
        loop = Loop(spec, model.to(ranks.device), sets, feed, ranks, record)
        _resume(loop, folder)
        ranks.any(False)
        if ranks.first:
            loop.journal.publish(folder)
        loop.run(folder, pacer)
    return ranks


def _open(data: Data, size: int | None, *, speaks: bool) -> tuple[DatasetRecord, Split, Split | None]:
    if isinstance(data, str | os.PathLike):
        folder = prepared_folder(Path(data), SOURCE_STORE, size=size)
        record = read_record(folder)
        if speaks and folder != Path(data):
            console.print(f"{data}: {record.summary()}")
        return record, open_split(folder, "train"), open_split(folder, "test")
    if size is not None:
        raise FastatError("size scales the images of a source, not tensors")
    images, labels = data
    check_images(images, labels)
    images, labels = images.detach().cpu(), labels.cpu().long()
    return describe_tensors((images, labels), None), TensorSplit(images, labels), None


def build_model(spec: RunSpec, data: DatasetRecord, network: nn.Module | None = None) -> Classifier:
    """The run's model at its start. It reseeds torch's CPU generator."""
    settings = spec.settings
    if len(data.classes) < 2:
        raise FastatError("training needs at least two classes")
    mean, std = data.mean, [deviation or 1.0 for deviation in data.std]
    if settings.pretrained:
        mean, std = libraries.normalisation(spec.backbone)
    arch = Architecture(
        backbone=spec.backbone,
        width=settings.width,
        preact=settings.preact,
        shape=data.shape,
        classes=len(data.classes),
        mean=mean if settings.normalise else None,
        std=std if settings.normalise else None,
        code=spec.backbone_code if is_factory(spec.backbone) else None,
    )
    torch.default_generator.manual_seed(derive_seed(settings.seed, "weights"))
    if is_factory(spec.backbone):
        network = build_own(spec.backbone, arch.classes)
    model = Classifier(arch, network, pretrained=settings.pretrained)
    if spec.backbone not in BACKBONES:
        count_classes(model, torch.zeros(2, *data.shape), len(data.classes) - 1)
    return model.train()


def _resume(loop: Loop, folder: Path) -> None:
    state = load_state(folder)
    if state is None:
        return
    fresh = loop.journal.history.run
    loop.load_state_dict(state)
    saved = loop.journal.history.run
    require_same_run(saved, fresh, folder)
    require_same_hardware(saved, fresh, folder)
    saved.hardware.names = list(dict.fromkeys([*saved.hardware.names, device_name(loop.ranks.device)]))
    if loop.ranks.first:
        console.print(f"resuming {folder} at step {saved.step} of {saved.total_steps}")
