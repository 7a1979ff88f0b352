"""Run folders and manifests as the workflow writes them, with chosen numbers. Paths are in the working folder."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image

from fastat.files import digest
from fastat.formats.dataset import DataRef
from fastat.formats.result import ABSENT, Example, Result
from fastat.formats.run import Candidate, Check, Checkpoint, Cost, Epoch, Event, Hardware, RunRecord, Selection
from fastat.formats.study import Evaluation, Manifest, Published, Row, Seed
from fastat.formats.weights import Architecture, WeightsHeader

EPS = 8 / 255
STEPS = 100  # per epoch
JIA = {"epochs": 110, "batch_size": 128, "lr": 0.1, "schedule": "step", "drops": [100 / 110, 105 / 110]}
LI = JIA | {"epochs": 100, "drops": [0.5, 0.75]}
ACCURACY = {"clean": 0.8, "pgd-10": 0.5, "autoattack": 0.45}
CLASSES = ["plane", "<b>car</b>", *"cdefghij"]


def data(name="cifar10", **fields):
    values = {"identity": name, "fingerprint": digest(name), "classes": CLASSES, "shape": (3, 32, 32)}
    return DataRef(name=name, sizes={"train": 50000, "test": 10000}, **values | fields)


def png(pixels):
    stream = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(stream, "PNG")
    return base64.b64encode(stream.getvalue()).decode()


def example():
    clean = np.broadcast_to(np.linspace(20, 230, 32).round()[:, None, None], (32, 32, 3))
    noise = np.random.default_rng(0).choice([-8, 8], clean.shape)
    return Example(attack="pgd-10", label=0, predicted=1, clean_png=png(clean), adversarial_png=png(clean + noise))


def train(folder, record, epochs):
    """Write the first `epochs` epochs of a run, and its checks if it has a monitor."""

    def robust(step):
        past = [event for event in record.events if event.step <= step]
        return 0.01 if past and past[-1].kind == "collapse" else 0.5 * step / (step + 300)

    lines = [
        Epoch(
            epoch=epoch,
            step=epoch * STEPS,
            time=record.started + epoch,
            lr=0.1,
            eps=record.settings["eps"],
            loss=2 / epoch,
            attack_success=0.05 + robust(epoch * STEPS),
            delta_l2=1.5,
            val_clean=0.85 * epoch / (epoch + 2),
            val_pgd10=robust(epoch * STEPS),
            selectable=True,
            training=Cost(seconds=30),
            detector=Cost(),
            validation=Cost(seconds=2),
            save_seconds=0.1,
        )
        for epoch in range(1, epochs + 1)
    ]
    every = record.settings.get("monitor_every")
    checks = [
        Check(
            step=step,
            time=record.started + step / STEPS,
            by="monitor",
            images=128,
            eps=EPS,
            clean=0.7,
            pgd10=robust(step),
            fgsm=0.9 - robust(step),
            phase="pgd" if robust(step - every) == 0.01 and record.collapse is None else "fgsm",
        )
        for step in (range(every, epochs * STEPS + 1, every) if every else ())
    ]
    record.model_copy(update={"finished": epochs == record.settings["epochs"]}).write(Path(folder, "run.json"))
    Epoch.write_lines(Path(folder, "metrics.jsonl"), lines)
    Check.write_lines(Path(folder, "checks.jsonl"), checks)


def run(
    method="fgsm-mep",
    seed=0,
    *,
    accuracy=ACCURACY,
    last=None,
    events=(),
    checkpoints=("best", "last"),
    radii=None,
    images=10000,
    backbone="resnet18",
    dataset=None,
    gpu="NVIDIA H100",
    seconds=600.0,
    started=1.7e9,
    note=None,
    changes=None,
    **settings,
):
    """Publish a finished run and its results. `events` are (kind, step); best is taken at the end of epoch 2."""
    settings = JIA | {"eps": EPS, "width": 64, "seed": seed, "miniature": False, "select_on": "validation"} | settings
    settings |= changes or {}
    dataset = dataset or data()
    key = digest([method, backbone, settings, dataset.fingerprint])
    folder, total = f"runs/{method}-{key}", settings["epochs"] * STEPS
    steps = {"best": 2 * STEPS, "last": total}
    if recoveries := [step for kind, step in events if kind == "recovery"]:
        steps["recovered"] = recoveries[0]
    candidates = {
        name: Candidate(epoch=-(-step // STEPS), step=step, split=settings["select_on"], images=1000, score=0.5)
        for name, step in steps.items()
    }
    record = RunRecord(
        id=key,
        code="0123456789abcdef",
        method=method,
        backbone=backbone,
        recipe="jia",
        settings=settings,
        changes=changes or {},
        data=dataset,
        train_images=49000,
        hardware=Hardware(device="cuda", precision="bf16", ranks=1, names=[gpu]),
        version="0.1.0",
        torch_version="2.14.1",
        commit="c0ffee1",
        started=started,
        steps_per_epoch=STEPS,
        total_steps=total,
        step=total,
        finished=True,
        train_seconds=seconds,
        events=[
            Event(kind=k, step=s, epoch=-(-s // STEPS), accuracy=0.01 + 0.3 * (k == "recovery"), peak=0.4)
            for k, s in events
        ],
        candidates=candidates,
    )
    train(folder, record, settings["epochs"])
    selected = {
        name: Checkpoint(name=name, digest=digest([key, name, started]), **candidate.model_dump())
        for name, candidate in candidates.items()
    }
    Selection(run=key, checkpoints=selected).write(Path(folder, "selection.json"))

    architecture = Architecture(
        backbone=backbone, width=64, preact="", shape=(3, 32, 32), classes=10, mean=None, std=None
    )
    evaluations = []
    for name in checkpoints:
        for eps in radii or [settings["eps"]]:
            file = Path(folder, f"{name}-{digest([eps, images, list(accuracy)])}.json")
            evaluations.append(Evaluation(checkpoint=name, eps=eps, file=str(file)))
            if name not in selected:
                file.write_text(ABSENT)
                continue
            scores = last if last and name == "last" else accuracy
            if radii:
                scores = {
                    k: v if k == "clean" else scores["clean"] * (v / scores["clean"]) ** (eps / EPS)
                    for k, v in scores.items()
                }
            Result(
                accuracy=scores | {"worst-case": min(scores.values())},
                images=images,
                revision=1,
                eps=eps,
                seed=0,
                miniature=settings["miniature"],
                attacks={k: {"note": note} if note and k == "autoattack" else {} for k in scores if k != "clean"},
                device="cuda",
                data=dataset,
                weights=WeightsHeader(
                    architecture=architecture, digest=selected[name].digest, run=record, checkpoint=selected[name]
                ),
                indices=None,
                robust={},
                examples=[example()],
            ).write(file)
    return Seed(seed=seed, run=key, folder=folder, state=f"state/{key}", evaluations=evaluations)


def row(label, *seeds, published=None, differences=()):
    return Row(label=label, published=published, differences=list(differences), seeds=list(seeds))


def manifest(*rows, name="study", paper=None, **fields):
    defaults = {
        "title": "A study",
        "miniature": False,
        "table": True,
        "figures": [],
        "attacks": ["pgd-10", "autoattack"],
        "checkpoints": ["best", "last"],
        "notes": [],
    }
    published = paper and Published(paper=paper[0], table=paper[1])
    return Manifest(name=name, rows=list(rows), published=published, **defaults | fields)
