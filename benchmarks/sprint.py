"""`sprint` against FGSM-MEP on CIFAR-10 at width 16: robustness against training time, and each ingredient's worth.

Usage: python benchmarks/sprint.py {train,attack,ingredients,report} PREPARED_CIFAR10 FOLDER [RUN]...

FOLDER keeps the runs and their results, so `train` and `attack` can be split over processes. `report` times the two
methods' epochs, and needs a quiet machine.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

from timing import machine

import fastat
from fastat.data.sampling import balanced_sample
from fastat.evaluation.job import Request, evaluate_file
from fastat.formats.result import WORST_CASE, Result
from fastat.training.feed import SPLIT_SEED

RUNS: dict[str, dict[str, Any]] = {
    "mep4-0": {"method": "fgsm-mep", "epochs": 4, "schedule": "cyclic"},
    **{f"mep30-{seed}": {"method": "fgsm-mep", "epochs": 30, "seed": seed} for seed in (0, 1)},
    **{f"sprint{n}-{seed}": {"method": "sprint", "epochs": n, "seed": seed} for n in (4, 8) for seed in (0, 1)},
    "sprint4-fp32": {"method": "sprint", "epochs": 4, "precision": "fp32"},
    **{f"sprint4-wide-{seed}": {"method": "sprint", "epochs": 4, "eps": 16 / 255, "seed": seed} for seed in (0, 1)},
    "sprint4-wide-long-step": {"method": "sprint", "epochs": 4, "eps": 16 / 255, "step_ratio": 1.5},
}
MEASURES = {"pgd": (["pgd-10", "cw"], 2000), "screen": (["screen"], 2000), "auto": (["screen", "autoattack"], 250)}
INGREDIENTS: list[dict[str, Any]] = [
    {},
    {"muon": None, "lr": 0.2, "peak": 0.4},
    {"crop": 4},
    {"ramp": 0},
    {"confidence": 0.6, "regulariser": 10},
    {"batch_size": 64, "muon": 0.035, "lr": 0.07},
]
TUNING_IMAGES, TIMED_IMAGES, TRAINING_IMAGES = 4000, 12_800, 49_000


def trained(data: Path, out: Path, **settings: Any) -> Any:
    return fastat.train(data, backbone="resnet18", out=out, width=16, **settings)


def attack(data: Path, run: Path, measure: str) -> None:
    attacks, images = MEASURES[measure]
    result = evaluate_file(Request(run / "best.safetensors", data, attacks, limit=images), state=run / "outcomes")
    assert result is not None
    result.write(run / f"{measure}.json")
    print(run.name, result.accuracy, result.warnings, flush=True)


def ingredients(data: Path, folder: Path) -> None:
    """On held-out training images only."""
    images, labels = fastat.load_split(data, "train")
    held = balanced_sample(labels, TUNING_IMAGES, SPLIT_SEED)
    for number, changes in enumerate(INGREDIENTS):
        settings = {"method": "sprint", "epochs": 2, "val_size": TUNING_IMAGES} | changes
        model = fastat.load_model(trained(data, folder / f"ingredients-{number}", **settings).last)
        print(changes, fastat.evaluate(model, images[held], labels[held], attacks=["cw:steps=4,step=4/255"]).accuracy)


def epoch_seconds(data: Path) -> dict[str, float]:
    """From 100 batches of each method in turn, twice over. `sprint`'s checks count; other validation does not."""
    times: dict[str, list[float]] = {"fgsm-mep": [], "sprint": []}
    for method in [*times] * 2:
        with tempfile.TemporaryDirectory() as out:
            record = trained(data, Path(out), method=method, epochs=1, train_limit=TIMED_IMAGES, val_size=128).record
        times[method].append(record.train_seconds * TRAINING_IMAGES / TIMED_IMAGES)
    return {method: statistics.mean(values) for method, values in times.items()}


def report(data: Path, folder: Path, names: list[str]) -> None:
    from matplotlib.figure import Figure

    seconds, figure = epoch_seconds(data), Figure((6, 3.6), layout="constrained")
    axes, points = figure.subplots(), {"fgsm-mep": [], "sprint": []}
    print(f"{machine()}; seconds an epoch: {seconds}")
    for name in names:
        results = {
            measure: Result.read(path) for measure in MEASURES if (path := folder / name / f"{measure}.json").exists()
        }
        method, epochs = RUNS[name]["method"], RUNS[name]["epochs"]
        minutes = epochs * seconds[method] / 60
        print(name, f"{minutes:.1f} min", *(result.accuracy for result in results.values()))
        if "screen" in results and not {"eps", "precision"} & RUNS[name].keys():
            points[method].append((minutes, 100 * results["screen"].accuracy[WORST_CASE], epochs))
    for (method, found), marker in zip(points.items(), "so", strict=True):
        axes.scatter([point[0] for point in found], [point[1] for point in found], marker=marker, label=method)
        for minutes, accuracy, epochs in {point[2]: point for point in sorted(found)}.values():
            axes.annotate(f"{epochs} epochs", (minutes, accuracy), (0, 7), textcoords="offset points", ha="center")
    axes.set(xlabel="Training time (minutes)", ylabel="Accuracy under screen (%)")
    axes.margins(0.12)
    axes.set_xlim(0, 1.12 * max(point[0] for found in points.values() for point in found))
    axes.legend(loc="lower right")
    figure.savefig(folder / "sprint.png", dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["train", "attack", "ingredients", "report"])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", nargs="*", default=list(RUNS))
    parser.add_argument("--measures", nargs="+", choices=list(MEASURES), default=list(MEASURES))
    options = parser.parse_args()
    if options.task == "ingredients":
        ingredients(options.data, options.folder)
    elif options.task == "report":
        report(options.data, options.folder, options.runs)
    for name in options.runs:
        if options.task == "train":
            trained(options.data, options.folder / name, **RUNS[name])
        for measure in options.measures if options.task == "attack" else ():
            attack(options.data, options.folder / name, measure)


if __name__ == "__main__":
    main()
