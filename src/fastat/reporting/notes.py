"""What a reader must know about a table's lines, in words."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fastat.formats.dataset import MAYBE_SEEN
from fastat.formats.run import Event
from fastat.reporting.lines import Line
from fastat.reporting.published import citation
from fastat.reporting.runs import Run
from fastat.reporting.study import MINIATURE, Group, Study, data_name


def when(event: Event) -> str:
    return f"step {event.step} (epoch {event.epoch})"


def seeds(runs: Sequence[Run]) -> str:
    return f"seed{'s' * (len(runs) > 1)} {', '.join(str(run.seed) for run in runs)}"


def origin(run: Run) -> str:
    """Of imported weights: their file, and how it was read."""
    said = run.record.settings
    mean, std = ([f"{value:.4g}" for value in said[key] or ()] for key in ("mean", "std"))
    reading = [f"mean {' '.join(mean)}, std {' '.join(std)}" if mean else "no normalisation"]
    reading += [f"the {said['preact']} variant"] * (run.record.backbone == "preact-resnet18")
    reading += [f"key {said['key']}"] * bool(said["key"])
    return f"{Path(said['weights']).name} ({'; '.join(reading)})"


def on_table(study: Study, lines: Sequence[Line]) -> Iterator[str]:
    if study.miniature:
        yield MINIATURE
    spread = "; mean ± sample standard deviation over seeds" if any(len(line.runs) > 1 for line in lines) else ""
    yield f"Test accuracy in percent{spread}. The worst case counts an image only if it survives every attack."
    if widths := [high - low for line in lines for result in line.results for low, high in result.interval.values()]:
        yield f"For one model, the 95% interval over test images is up to {100 * max(widths):.1f} points wide."
    for data in {result.data.fingerprint: result.data for line in lines for result in line.results}.values():
        if data.held_out:
            yield f"The source of {data_name(data)} has no test split; fastat held out {data.sizes['test']} images."
        if data.resized:
            yield f"The images of {data_name(data)} were cropped and scaled to {data.shape[2]}×{data.shape[1]} pixels."
        if data.repeated:
            yield f"{data.repeated} test images of {data_name(data)} are in its training split too."
    if label := study.manifest.compare:
        yield (
            f"Against {label}: the difference in the worst case, with McNemar's exact test on the same images. "
            "With several seeds, p is the largest over pairs of seeds. It is not corrected for the number of rows."
        )
    if study.manifest.published and any(line.kind == "published" for line in lines):
        yield f"Lines marked published are quoted from {citation(study.manifest.published)}, not measured here."
    yield from study.manifest.notes


def on_row(study: Study, group: Group) -> Iterator[str]:
    if group.imported:
        yield f"Imported from {origin(group.runs[0])}. What this table says of training does not apply to it."
        if any(result.data.held_out for result in group.results):
            yield MAYBE_SEEN
        return
    if group.differences:
        yield f"Changed from the paper's settings: {', '.join(group.differences)}."
    if (confidence := _confidence(group)) < 1:
        others = (
            ", which the unmarked rows lack" if any(_confidence(other) == 1 for other in study.trained.groups) else ""
        )
        yield f"Trained with label smoothing ({confidence:g} on the true class){others}. It flatters PGD figures."
    if group.results and group.results[0].data.fingerprint != group.record.data.fingerprint:
        yield f"Trained on other data: {group.record.data.name}, fingerprint {group.record.data.fingerprint}."
    if not all(run.record.finished for run in group.runs):
        yield "Training had not finished."


def on_line(study: Study, line: Line) -> Iterator[str]:
    if line.kind == "published":
        yield from _against_paper(study, line)
        return
    if line.kind == "absent":
        what = "No recovery occurred" if line.checkpoint == "recovered" else f"No '{line.checkpoint}' checkpoint exists"
        yield f"{what} in {seeds(line.runs)}, so there are no weights to evaluate."
        return
    ends = [f"seed {run.seed} at {when(collapse)}" for run in line.runs if (collapse := run.record.collapse)]
    if line.kind == "collapsed":
        yield f"Collapsed and did not recover: {ends[0]}. It is left out of any mean."
    elif ends:
        yield f"Taken before the run collapsed: {', '.join(ends)}."
    if line.kind == "measured" and (apart := [run for run in line.group.runs if _stands_apart(run, line)]):
        yield f"Leaves out {seeds(apart)}, which collapsed."
    if averaged := [run for run in line.runs if run.record.candidates[line.checkpoint].averaged]:
        yield "Averaged weights" + f", in {seeds(averaged)}" * (len(averaged) < len(line.runs)) + "."
    if line.checkpoint == "best" and line.runs[0].record.candidates["best"].split == "test":
        yield "Selected on the test set, so these figures are optimistic."


def _against_paper(study: Study, line: Line) -> Iterator[str]:
    assert study.manifest.published is not None
    record = line.group.record
    if study.manifest.published.paper == "jia2022":
        if (trained := record.train_images) < record.data.sizes["train"]:
            yield f"The paper trained on all training images; ours on {trained}."
        if record.candidates["best"].split != "test" and record.data.name != "imagenet":
            yield "The paper selected its best checkpoint on the test set; ours is selected on held-out images."
    for result in line.group.results[:1]:
        if result.images < result.data.sizes["test"]:
            yield f"Ours is on a subset of the test set: {result.images} of {result.data.sizes['test']} images."


def _stands_apart(run: Run, line: Line) -> bool:
    return bool(run.results.get((line.checkpoint, line.eps))) and run.collapsed_at(line.checkpoint)


def _confidence(group: Group) -> float:
    return group.record.settings.get("confidence", 1)
