"""A study's figures, as PNG and PDF."""

import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fastat.formats.result import CLEAN
from fastat.reporting.lines import Line, our_lines
from fastat.reporting.published import TIME
from fastat.reporting.runs import Run
from fastat.reporting.study import MINIATURE, Group, Study, common
from fastat.reporting.text import one_line
from fastat.values import format_radius

_WIDTH = 7.0  # inches: a two-column page
_CAPTION_LINE, _LEGEND_STRIP = 0.115, 0.25  # inches
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 5,
    "text.parse_math": False,
    "pdf.fonttype": 42,
}
# Paul Tol's colours, which colour-blind readers can tell apart.
_BLUE, _RED, _GREEN, _ORANGE = "#4477AA", "#CC3311", "#228833", "#EE7733"
_COLOURS = (_BLUE, _ORANGE, _GREEN, "#AA3377", "#66CCEE", "#999933", "#332288", _RED, "#777777", "#44AA99", "#000000")
_MARKERS = "osD^vP<>p*"
_EVENTS = {"collapse": ("X", _RED), "recovery": ("^", _GREEN)}
_PERCENT = (-3, 103)
_CHECKS_AROUND = 20  # how many checks the detail shows before a collapse and after its recovery


def write_figures(study: Study, folder: Path) -> None:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for kind in study.manifest.figures:
            figure = draw(study, kind)
            figure.savefig(folder / f"{kind}.png", dpi=200)
            figure.savefig(folder / f"{kind}.pdf", metadata={"CreationDate": None})


def draw(study: Study, kind: str) -> Figure:
    """One figure, with the study's title above it and its conditions below."""
    figure = Figure(figsize=(_WIDTH, 3.6), layout="constrained")
    study = study if kind == "accuracy-radius" else study.trained  # the others show training
    remarks = _KINDS[kind](figure, study)
    shared = [f"{key}: {value}." for key, value in common([group.setting for group in study.groups]).items()]
    caption = _wrap(" ".join([MINIATURE] * study.miniature + shared + remarks), 130)
    figure.suptitle(_wrap(study.title, 80), fontweight="bold")
    figure.supxlabel(caption, fontsize=7, color="0.3")
    caption_height = _CAPTION_LINE * (caption.count("\n") + 1)
    figure.set_figheight(figure.get_figheight() + caption_height)
    _legend(figure, caption_height)
    return figure


def _curves(figure: Figure, study: Study) -> list[str]:
    _per_epoch(figure, study, "val_clean", "Clean accuracy", _ORANGE)
    return _validation_remarks(study)


def _attack_success(figure: Figure, study: Study) -> list[str]:
    _per_epoch(figure, study, "attack_success", "Attack success on training examples", "#AA3377")
    return _validation_remarks(study)


def _per_epoch(figure: Figure, study: Study, key: str, label: str, colour: str) -> None:
    """A panel for each row and a line for each seed: `key` beside PGD-10 accuracy."""
    for axes, group in _panels(figure, study, "Epoch", "Percent"):
        for run in group.runs:
            epochs = [epoch.epoch for epoch in run.epochs]
            style: dict[str, Any] = {"alpha": max(0.3, len(group.runs) ** -0.5), "marker": "." * (len(epochs) < 15)}
            axes.plot(epochs, [100 * getattr(e, key) for e in run.epochs], "--", c=colour, label=label, **style)
            axes.plot(epochs, [100 * e.val_pgd10 for e in run.epochs], c=_BLUE, label="PGD-10 accuracy", **style)
            _mark_events(axes, run, run.record.steps_per_epoch)


def _collapse_detail(figure: Figure, study: Study) -> list[str]:
    for axes, group in _panels(figure, study, "Step", "Accuracy (%)"):
        run = next((run for run in group.runs if run.first("collapse")), group.runs[0])
        collapse, recovery = run.first("collapse"), run.first("recovery")
        checks = [check for check in run.checks if check.by == "monitor"] or run.checks
        status = "no collapse occurred" if not collapse else "recovered" if recovery else "no recovery occurred"
        axes.set_title(f"{axes.get_title()}\nseed {run.seed}: {status}")
        if not checks:
            _message(axes, "No checks were recorded:\nset monitor_every")
            continue
        if collapse:
            start, end = np.searchsorted([check.step for check in checks], [collapse.step, (recovery or collapse).step])
            checks = checks[max(0, start - _CHECKS_AROUND) : end + _CHECKS_AROUND + 1]
        steps = [check.step for check in checks]
        for key, label, colour in (
            ("clean", "Clean", _ORANGE),
            ("fgsm", "FGSM", "#AA3377"),
            ("pgd10", "PGD-10", _BLUE),
        ):
            if getattr(checks[0], key) is not None:
                values = [100 * getattr(check, key) for check in checks]
                axes.plot(steps, values, c=colour, label=label, marker="." * (len(steps) < 15))
        limits = axes.get_xlim()
        for before, check in pairwise(run.checks):  # the detector's too: the phase changes at them
            if check.phase == "pgd":
                axes.axvspan(before.step, check.step, color="0.85", linewidth=0, label="PGD training")
        _mark_events(axes, run, 1)
        axes.set_xlim(limits)
    return ["Each point is one random validation batch, around the first collapse of the first seed that had one."]


def _collapse_epochs(figure: Figure, study: Study) -> list[str]:
    for axes, group in _panels(figure, study, "Epoch of the first collapse", "Seeds", percent=False):
        epochs = [event.epoch for run in group.runs if (event := run.first("collapse"))]
        last = group.record.settings["epochs"]
        axes.set_title(f"{axes.get_title()}\n{len(epochs)} of {len(group.runs)} seeds collapsed")
        axes.bar(*np.unique(epochs, return_counts=True), width=0.85, color=_RED)
        axes.set_xlim(0, last + 1)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        if not epochs:
            _message(axes, "No collapse occurred")
    figure.axes[0].set_ylim(0, max(1.05, figure.axes[0].get_ylim()[1]))
    return []


def _robustness_time(figure: Figure, study: Study) -> list[str]:
    axes = figure.subplots()
    attack = [CLEAN, *study.manifest.attacks][-1]
    lines = []
    for group, name, style in _styled(study):
        for line in _first_lines(study, group, group.main_radius):
            lines.append(line)
            time, accuracy = line.stats[TIME], line.stats[attack]
            label, look = _variant(line, name, style)
            error = None if time.std is None else time.std / 60
            axes.errorbar(time.mean / 60, accuracy.mean, accuracy.std, error, ls="", ms=7, label=label, **look)
    machines = sorted({run.hardware for run in study.runs})
    axes.set(xlabel="Training time (minutes)", ylabel=f"Accuracy under {one_line(attack)} (%)")
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    hardware = "Times are not comparable: runs used" if len(machines) > 1 else "Trained on"
    radii = ", ".join(map(format_radius, sorted({line.eps for line in lines})))
    return [f"Attacked at {radii}.", *_test_remarks(axes, study, lines, attack), f"{hardware} {'; '.join(machines)}."]


def _accuracy_radius(figure: Figure, study: Study) -> list[str]:
    axes = figure.subplots()
    attack = [CLEAN, *study.manifest.attacks][-1]
    lines = []
    for group, name, style in _styled(study):
        curves: dict[str, tuple[dict[str, Any], list[Line]]] = {}
        for line in (line for eps in group.radii for line in _first_lines(study, group, eps)):
            lines.append(line)
            label, look = _variant(line, name, style)
            curves.setdefault(label, (look, []))[1].append(line)
        for label, (look, points) in curves.items():
            stats = [line.stats[attack] for line in points]
            radii, errors = [255 * line.eps for line in points], [stat.std or 0 for stat in stats]
            axes.errorbar(radii, [stat.mean for stat in stats], errors, ms=4, label=label, **look)
    axes.set(xlabel="Radius of the attack (× 1/255)", ylabel=f"Accuracy under {one_line(attack)} (%)", ylim=_PERCENT)
    return _test_remarks(axes, study, lines, attack)


def _first_lines(study: Study, group: Group, eps: float) -> list[Line]:
    return [line for line in our_lines(study, group, study.first_checkpoint(group), eps) if line.kind != "absent"]


def _styled(study: Study) -> Iterator[tuple[Group, str, dict[str, Any]]]:
    for group, name, colour, marker in zip(study.groups, study.names, cycle(_COLOURS), cycle(_MARKERS)):
        yield group, name, {"color": colour, "marker": marker, "capsize": 2}


def _variant(line: Line, name: str, style: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The legend entry and the look of a line: hollow if it is a collapsed seed."""
    if line.kind == "collapsed":
        return f"{name}, seed {line.runs[0].seed} (collapsed)", style | {"markerfacecolor": "white"}
    if line.group.imported:
        return f"{name} (imported)", style
    later = any(run.record.collapse for run in line.runs)
    return name + (" (before a collapse)" if later else ""), style


def _test_remarks(axes: Axes, study: Study, lines: Sequence[Line], attack: str) -> list[str]:
    if not lines:
        _message(axes, "No recovery occurred" if "recovered" in study.manifest.checkpoints else "Nothing was evaluated")
        return []
    images = sorted({f"{result.images} of {result.data.sizes['test']}" for line in lines for result in line.results})
    checkpoint, runs = study.manifest.checkpoints[0], study.trained.runs
    remarks = [f"Checkpoint: {checkpoint}. Test images: {', '.join(images)}."]
    if any(len(line.runs) > 1 for line in lines):
        remarks.append("Mean ± sample standard deviation over seeds.")
    if checkpoint == "best" and any(run.record.candidates["best"].split == "test" for run in runs):
        remarks.append("Selected on the test set.")
    if checkpoint == "recovered" and not all(run.first("recovery") for run in runs):
        remarks.append("Seeds in which no recovery occurred are not shown.")
    return remarks + list(dict.fromkeys(note for line in lines for note in line.stats[attack].notes))


def _validation_remarks(study: Study) -> list[str]:
    splits = {run.record.candidates["best"].split for run in study.runs}
    where = " or ".join("test" if split == "test" else "held-out training" for split in sorted(splits))
    remarks = [f"Accuracy is on {where} images, with one line for each seed."]
    if not any(run.first("collapse") for run in study.runs):
        remarks.append("No collapse occurred.")
    elif not any(run.first("recovery") for run in study.runs):
        remarks.append("No recovery occurred.")
    return remarks


def _panels(
    figure: Figure, study: Study, xlabel: str, ylabel: str, percent: bool = True
) -> Iterator[tuple[Axes, Group]]:
    count = len(study.groups)
    columns = 2 if count == 4 else min(count, 3) if count < 10 else 4
    rows = -(-count // columns)
    figure.set_figheight(1.1 + (2.3 if rows == 1 else 1.7) * rows)
    for index, (group, name) in enumerate(zip(study.groups, study.names, strict=True)):
        axes = figure.add_subplot(rows, columns, index + 1, sharey=figure.axes[0] if index else None)
        axes.set_title(_wrap(name, 90 // columns))
        axes.xaxis.set_major_locator(MaxNLocator(12 // columns + 1, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        if percent:
            axes.set_ylim(_PERCENT)
        if index + columns >= count:
            axes.set_xlabel(xlabel)
        if index % columns == 0:
            axes.set_ylabel(ylabel)
        yield axes, group


def _mark_events(axes: Axes, run: Run, steps_per_unit: int) -> None:
    for event in run.record.events:
        marker, colour = _EVENTS[event.kind]
        position = event.step / steps_per_unit, 100 * event.accuracy
        axes.plot(*position, marker, c=colour, markeredgewidth=0, ms=6, zorder=3, label=event.kind.capitalize())


def _legend(figure: Figure, caption_height: float) -> None:
    """One legend: beside a single plot of rows, or between panels and the caption."""
    panels: list[Any] = figure.axes
    drawn = [artist for axes in panels for artist in axes.containers or [*axes.lines, *axes.patches]]
    # matplotlib's own search would drop a user's label that starts with an underscore.
    handles = {one.get_label(): one for one in drawn if not one.get_label().startswith(("_child", "_container"))}
    if not handles:
        return
    artists, labels = list(handles.values()), [_wrap(label, 36) for label in handles]
    if figure.axes[0].containers:
        figure.set_figheight(max(figure.get_figheight(), 1.3 + 0.18 * sum(text.count("\n") + 1 for text in labels)))
        figure.axes[0].legend(artists, labels, loc="upper left", bbox_to_anchor=(1.01, 1))
    else:
        engine: Any = figure.get_layout_engine()
        strip = _LEGEND_STRIP / figure.get_figheight()
        engine.set(rect=(0, strip, 1, 1 - strip))
        anchor = 0.5, caption_height / figure.get_figheight()
        legend = figure.legend(artists, labels, loc="lower center", bbox_to_anchor=anchor, ncols=len(labels))
        for line in legend.get_lines():
            line.set_alpha(1)


def _message(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", color="0.3")


def _wrap(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width, break_on_hyphens=False)


_KINDS: dict[str, Callable[[Figure, Study], list[str]]] = {
    "robustness-time": _robustness_time,
    "attack-success": _attack_success,
    "collapse-epochs": _collapse_epochs,
    "collapse-detail": _collapse_detail,
    "curves": _curves,
    "accuracy-radius": _accuracy_radius,
}
