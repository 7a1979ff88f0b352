"""Weights that were trained elsewhere, as a run of no steps that evaluation and reports treat like any other."""

import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fastat.config.spec import backbone_code, require_width
from fastat.data.identity import identity
from fastat.data.prepared import open_split, read_record
from fastat.errors import FastatError, within
from fastat.exchange.checkpoints import network_of, read_checkpoint
from fastat.exchange.foreign import Foreign
from fastat.exchange.layouts import LAYOUTS
from fastat.exchange.names import from_published
from fastat.files import require_absent, write_text
from fastat.formats.dataset import DataRef
from fastat.formats.run import (
    CHECKS_FILE,
    METRICS_FILE,
    RUN_FILE,
    SELECTION_FILE,
    Candidate,
    Checkpoint,
    Hardware,
    RunRecord,
    Selection,
)
from fastat.formats.weights import IMPORTED, USUAL_WIDTH, Architecture
from fastat.hardware import choose_device, true_fp32
from fastat.models.classifier import Classifier, count_classes
from fastat.models.preact import PREACT_VARIANTS
from fastat.models.registry import build_own, is_factory, spelled
from fastat.models.weights import save_weights, tensor_digest
from fastat.progress import console, progress
from fastat.threat import DEFAULT_EPS, to_pixels

TOLERANCE = 0.005  # of the clean accuracy; or one image, if that is more
PASS_PIXELS = 2**20


def import_weights(
    foreign: Foreign, backbone: str, data: Path, out: Path, *, device: str = "auto", expect: str | None = None
) -> Path:
    """Write the run into the folder `out`, unless the weights fail a check, and return the path of its weights."""
    backbone, chosen = spelled(backbone, pretrained=None), choose_device(device)
    dataset = DataRef.model_validate(read_record(data).model_dump())
    with within(foreign.weights), torch.random.fork_rng([]):
        model = _model(foreign, backbone, dataset)
    content = identity(None, foreign.path)
    run_id = foreign.id(content, backbone, dataset.identity)
    if expect not in (None, run_id):
        raise FastatError(f"{foreign.weights} or its code changed after it was planned; start the workflow again")
    path = out / f"{IMPORTED}.safetensors"
    _require_free(out, run_id, [path.name, METRICS_FILE, CHECKS_FILE, SELECTION_FILE])
    if foreign.clean_accuracy is not None and dataset.partial:
        console.print("the clean accuracy is not checked, as the data is only a slice")
    elif foreign.clean_accuracy is not None:
        with within(foreign.weights):
            _require_accuracy(model, data, foreign.clean_accuracy, chosen)

    tensors, arch = model.network.state_dict(), model.architecture
    candidate = Candidate(epoch=0, step=0, split="test", images=0, score=0)
    checkpoint = Checkpoint(name=IMPORTED, digest=tensor_digest(tensors), **candidate.model_dump())
    record = _record(run_id, foreign, content, arch, dataset, candidate)
    record.write(out / RUN_FILE)  # first, as it marks the other files as ours
    save_weights(path, arch, tensors, run=record, checkpoint=checkpoint)
    for name in METRICS_FILE, CHECKS_FILE:
        write_text(out / name, "")
    Selection(run=run_id, checkpoints={IMPORTED: checkpoint}).write(out / SELECTION_FILE)
    return path


def _require_free(out: Path, run_id: str, names: list[str]) -> None:
    if (out / RUN_FILE).exists():
        if RunRecord.read(out / RUN_FILE).id != run_id:
            raise FastatError(f"{out} holds another run; choose another folder, or delete that one")
    else:
        require_absent(out, names)


def _model(foreign: Foreign, backbone: str, data: DataRef) -> Classifier:
    contents = read_checkpoint(foreign.path, foreign.key)
    layout = LAYOUTS[foreign.layout] if foreign.layout else None
    preact = foreign.preact or contents.stated.get("preact") or (layout and layout.preact)
    if backbone == "preact-resnet18" and preact not in PREACT_VARIANTS:
        raise FastatError(
            "variants of PreActResNet-18 have the same tensors and other logits; "
            f"give the layout, or preact as one of {', '.join(PREACT_VARIANTS)}"
        )
    arch = Architecture(
        backbone=backbone,
        width=foreign.width or contents.stated.get("width", USUAL_WIDTH),
        preact=preact or "jia",
        shape=data.shape,
        classes=len(data.classes),
        mean=None,
        std=None,
        code=backbone_code(backbone) if is_factory(backbone) else None,
    )
    require_width(backbone, arch.width)
    own = build_own(backbone, arch.classes) if is_factory(backbone) else None
    wanted = Classifier(arch, own).network.state_dict()
    contents = network_of(contents, wanted)
    arch.mean, arch.std = _normalisation(foreign, contents.stated, data)
    model = Classifier(arch, own)
    _fill(model.network, from_published(backbone, contents.tensors), backbone)
    count_classes(model, torch.zeros(2, *data.shape), arch.classes - 1)
    return model.eval()


def _normalisation(foreign: Foreign, stated: dict[str, Any], data: DataRef) -> tuple[Any, Any]:
    """Never a guess: a wrong one loads without a fault, and lowers every figure."""
    given = None if foreign.mean is None else (foreign.mean or None, foreign.std or None)
    layout = LAYOUTS[foreign.layout] if foreign.layout else None
    if "mean" in stated:
        found = stated["mean"], stated["std"]
        if given and not _same(given, found):
            raise FastatError(f"it states its own normalisation (mean {found[0]}, std {found[1]}); give no other")
    elif given:
        found = given
    elif layout and (layout.raw or data.name in layout.normalisations):
        found = layout.normalisations.get(data.name, (None, None))
    else:
        instead = f"the layout {foreign.layout} has none for {data.name} data; give" if layout else "give a layout, or"
        raise FastatError(f"it does not state its input normalisation; {instead} mean and std, or mean as none")
    if found[0] and data.shape[0] > 1 and not {len(found[0]), len(found[1])} <= {1, data.shape[0]}:
        raise FastatError(f"mean and std need a value for each of the data's {data.shape[0]} channels")
    return found


def _same(first: tuple[Any, Any], second: tuple[Any, Any]) -> bool:
    if first[0] is None or second[0] is None:
        return first[0] is second[0]
    return all(len(a) == len(b) and np.allclose(a, b, atol=1e-4) for a, b in zip(first, second, strict=True))


def _fill(network: nn.Module, tensors: dict[str, Tensor], backbone: str) -> None:
    wanted = network.state_dict()
    # Files from before PyTorch 0.4.1 lack these counters, which inference never reads.
    missing = [name for name in wanted if name not in tensors and not name.endswith("num_batches_tracked")]
    spare = [name for name in tensors if name not in wanted]
    faults = [f"it lacks {_some(missing)}"] if missing else []
    faults += [f"it has {_some(spare)}, for which there is no place"] if spare else []
    for name, tensor in tensors.items() if not faults else ():
        if tensor.shape != wanted[name].shape:
            faults.append(f"{name} has shape {tuple(tensor.shape)}, not {tuple(wanted[name].shape)}")
        elif not tensor.isfinite().all():
            raise FastatError(f"{name} is not finite")
    if faults:
        raise FastatError(f"it does not fit {backbone} on this data: {'; '.join(faults[:2])}")
    network.load_state_dict(wanted | tensors)


def _some(names: list[str]) -> str:
    return ", ".join(names[:2]) + f" and {len(names) - 2} more" * (len(names) > 2)


def _require_accuracy(model: Classifier, data: Path, expected: float, device: torch.device) -> None:
    split, correct = open_split(data, "test").to(device), 0
    model.to(device)
    with torch.no_grad(), true_fp32(device), progress("checking", len(split)) as advance:
        for indices in torch.arange(len(split)).split(max(PASS_PIXELS // int(np.prod(split.shape)), 1)):
            correct += int((model(to_pixels(split.take(indices))).argmax(1).cpu() == split.labels[indices]).sum())
            advance(len(indices))
    measured = f"clean accuracy is {correct / len(split):.2%} on {len(split):,} test images"
    if abs(correct / len(split) - expected) > max(TOLERANCE, 1 / len(split)):
        raise FastatError(
            f"{measured}, not {expected:.2%}; check the normalisation, the variant and the order of the classes"
        )
    console.print(f"{measured}, as expected")


def _record(
    run_id: str, foreign: Foreign, content: str, arch: Architecture, data: DataRef, candidate: Candidate
) -> RunRecord:
    """Its `eps` is only the radius at which it is evaluated if none is given."""
    settings = foreign.model_dump(include={"weights", "layout", "key", "clean_accuracy"}) | {"content": content}
    settings |= arch.model_dump(include={"mean", "std", "preact", "width"})
    return RunRecord(
        id=run_id,
        code=run_id,
        method=IMPORTED,
        backbone=arch.backbone,
        recipe="none",
        settings=settings | {"eps": DEFAULT_EPS, "seed": 0, "precision": "auto", "miniature": False},
        changes={},
        data=data,
        train_images=0,
        hardware=Hardware(device="cpu", precision="fp32", ranks=0, names=[]),
        version=version("fastat"),
        torch_version=str(torch.__version__),
        commit=None,
        started=time.time(),
        steps_per_epoch=0,
        total_steps=0,
        finished=True,
        candidates={IMPORTED: candidate},
    )
