"""The one model of a table, from which every format is rendered."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from string import ascii_lowercase

from fastat.formats.result import CLEAN, WORST_CASE
from fastat.reporting import notes, published
from fastat.reporting.compare import baseline_of, compare
from fastat.reporting.lines import Line, Stat, metrics, our_lines, published_lines
from fastat.reporting.published import TIME
from fastat.reporting.study import Study, common
from fastat.values import format_radius

HEADINGS = {CLEAN: "Clean", WORST_CASE: "Worst case"}
MISSING = "–"


@dataclass(frozen=True)
class Cell:
    text: str
    marks: str = ""  # its footnotes, such as "a,c"


@dataclass
class Table:
    """A study's lines, and the same as text: a row of cells for each line."""

    title: str
    caption: str  # what all lines share
    header: list[str]
    keys: int  # how many leading columns name a line; the first is the method and the last the checkpoint
    lines: list[Line]
    notes: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    footnotes: dict[str, str] = field(default_factory=dict)  # text by mark

    def cell(self, text: str, footnotes: Iterable[str] = ()) -> Cell:
        """A cell with the marks of `footnotes`. Those that are new to the table are added to it."""
        marks = []
        for note in footnotes:
            mark = next((mark for mark, known in self.footnotes.items() if known == note), _mark(len(self.footnotes)))
            self.footnotes[mark] = note
            marks.append(mark)
        return Cell(text, ",".join(marks))

    def starts_row(self, index: int) -> bool:
        """Whether a line is the first of its study row."""
        return index == 0 or self.lines[index].group is not self.lines[index - 1].group


def tabulate(study: Study) -> Table:
    lines, withheld = _lines(study)
    facts = [_facts(line) for line in lines]
    shared = common(facts)
    differing = [key for key in max(facts, key=len, default={}) if key not in shared]
    keys = [key for key in differing if key in ("Data", "Backbone", "Radius")]
    extras = [key for key in differing if key not in keys]
    if all(fact.get("Trained at") in (None, fact["Radius"]) for fact in facts):
        shared.pop("Trained at", None)
        extras = [key for key in extras if key != "Trained at"]
    machines = sorted({run.hardware for run in study.trained.runs})
    timing = f", on {machines[0]}" if len(machines) == 1 else ""

    accuracies = metrics(study)
    headings = [HEADINGS.get(metric, metric) for metric in accuracies]
    against = [study.manifest.compare] if study.manifest.compare else []
    headings += [f"Against {label}" for label in against]
    table = Table(
        title=study.title,
        caption=" ".join(f"{key}: {value}." for key, value in shared.items()),
        header=["Method", *keys, "Checkpoint", *headings, "Seeds", "Time", *extras],
        keys=len(keys) + 2,
        lines=lines,
        notes=[*notes.on_table(study, lines), f"Time is a whole training without validation{timing}.", *withheld],
    )
    for line, fact in zip(lines, facts, strict=True):
        ours = line.kind != "published"
        method = table.cell(line.group.label, notes.on_row(study, line.group) if ours else ())
        table.rows.append(
            [
                method,
                *(Cell(fact[key]) for key in keys),
                table.cell(_checkpoint(line), notes.on_line(study, line)),
                *(_accuracy(table, line.stats.get(metric)) for metric in accuracies),
                *(_against(line, baseline_of(line, lines, label)) for label in against),
                Cell(_seeds(line)),
                _time(table, line, name_hardware=len(machines) > 1),
                *(Cell(fact.get(key, MISSING) if ours else MISSING) for key in extras),
            ]
        )
    return table


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 36000 else f"{seconds / 3600:.1f} h"


def _lines(study: Study) -> tuple[list[Line], list[str]]:
    """All lines in reading order, and notes on why any published ones are withheld."""
    order = {checkpoint: position for position, checkpoint in enumerate(study.manifest.checkpoints)}
    lines: list[Line] = []
    reasons: dict[str, list[str]] = {}
    for group, name in zip(study.groups, study.names, strict=True):
        for eps in group.radii:
            block = [line for checkpoint in order for line in our_lines(study, group, checkpoint, eps)]
            if study.manifest.published and group.published and eps == group.main_radius:
                values = published.lookup(study, group, eps)
                quoted = [] if isinstance(values, str) else published_lines(study, group, eps, values)
                if not quoted:
                    reason = values if isinstance(values, str) else "the paper's table has none of these attacks"
                    reasons.setdefault(reason, []).append(name)
                block += quoted
            lines += sorted(block, key=lambda line: order.get(line.checkpoint, len(order)))
    withheld = []
    for reason, names in reasons.items():
        whom = "" if len(names) == len(study.groups) else f" for {'; '.join(names)}"
        withheld.append(f"Published values are not shown{whom}: {reason}.")
    return lines, withheld


def _facts(line: Line) -> dict[str, str]:
    """The conditions of a line. One becomes a column if the lines differ in it, and else goes into the caption."""
    group, record = line.group, line.group.record
    images = [f"{result.images} of {result.data.sizes['test']}" for result in group.results] or ["none"]
    if group.imported:
        return group.setting | {"Radius": format_radius(line.eps), "Test images": images[0]}
    best = record.candidates["best"]
    return group.setting | {
        "Radius": format_radius(line.eps),
        "Epochs": str(record.settings["epochs"]),
        "Training images": str(record.train_images),
        "Test images": images[0],
        "Best selected on": f"{best.images} {'test' if best.split == 'test' else 'held-out'} images",
    }


def _checkpoint(line: Line) -> str:
    if line.kind == "collapsed" and (collapse := line.runs[0].record.collapse):
        return f"{line.checkpoint}, collapsed at step {collapse.step}"
    suffix = {"published": ", published", "absent": ": did not occur"}
    return line.checkpoint + suffix.get(line.kind, "")


def _seeds(line: Line) -> str:
    total = len(line.group.runs)
    return MISSING if not line.runs else str(total) if len(line.runs) == total else f"{len(line.runs)} of {total}"


def _accuracy(table: Table, stat: Stat | None) -> Cell:
    if stat is None:
        return Cell(MISSING)
    return table.cell(f"{stat.mean:.2f}" + ("" if stat.std is None else f" ± {stat.std:.2f}"), stat.notes)


def _against(line: Line, baseline: Line | None) -> Cell:
    if baseline is None:
        return Cell(MISSING)
    difference, p = compare(line, baseline)
    return Cell(f"{difference:+.2f} (p = {p:.2g})")


def _time(table: Table, line: Line, name_hardware: bool) -> Cell:
    if TIME not in line.stats:
        return Cell(MISSING)
    footnotes: Sequence[str] = line.stats[TIME].notes
    if name_hardware and (machines := sorted({run.hardware for run in line.runs})):
        mixed = "A mean over different hardware: " if len(machines) > 1 else "On "
        footnotes = [f"{mixed}{'; '.join(machines)}."]
    return table.cell(duration(line.stats[TIME].mean), footnotes)


def _mark(index: int) -> str:
    """a to z, then aa, ab and so on."""
    rounds, letter = divmod(index, len(ascii_lowercase))
    return (_mark(rounds - 1) if rounds else "") + ascii_lowercase[letter]
