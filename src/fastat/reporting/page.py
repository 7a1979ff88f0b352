"""The self-contained HTML report."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from fastat.files import digest
from fastat.formats.result import Example, Result
from fastat.reporting.notes import origin
from fastat.reporting.runs import Run
from fastat.reporting.study import MINIATURE, Study
from fastat.reporting.table import duration, tabulate
from fastat.values import format_radius

_EXAMPLES_PER_STUDY = 6
_EXAMPLE_BYTES_PER_STUDY = 400_000


@dataclass
class _RunSection:
    """A training, with its results from all the studies that share it."""

    run: Run
    label: str
    results: list[tuple[str, Result]] = field(default_factory=list)


@dataclass
class _Shown:
    row: str
    result: Result
    example: Example
    difference_png: str
    gain: float


def render_page(studies: Sequence[Study], out: Path) -> str:
    """The page, with the figures that lie in each study's folder under `out`."""
    environment = Environment(
        loader=PackageLoader("fastat.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"radius": format_radius, "duration": duration, "anchor": _anchor, "origin": origin}
    return environment.get_template("report.html").render(
        studies=studies,
        sections=_sections(studies),
        miniature=MINIATURE,
        tabulate=tabulate,
        examples=_examples,
        figure=lambda study, kind: _base64((out / study.manifest.name / f"{kind}.png").read_bytes()),
    )


def _anchor(run: Run) -> str:
    return f"run-{digest([run.record.id, run.record.started])[:10]}"


def _sections(studies: Sequence[Study]) -> list[_RunSection]:
    sections: dict[str, _RunSection] = {}
    for study in studies:
        for group in study.groups:
            for run in group.runs:
                section = sections.setdefault(_anchor(run), _RunSection(run, group.label))
                for (checkpoint, _), result in run.results.items():
                    if result and (checkpoint, result) not in section.results:
                        section.results.append((checkpoint, result))
    return list(sections.values())


def _examples(study: Study) -> Iterator[_Shown]:
    """A few examples, from each row in turn. Large images make them fewer."""
    rows = []
    for position, (group, name) in enumerate(zip(study.groups, study.names, strict=True)):
        for result in [result for result in group.results if result.examples and result.eps == group.main_radius][:1]:
            start = position % len(result.examples)  # rows tend to fail on the same images
            rows.append([(name, result, example) for example in result.examples[start:] + result.examples[:start]])
    size = 0
    for name, result, example in [item for turn in zip_longest(*rows) for item in turn if item][:_EXAMPLES_PER_STUDY]:
        if size > _EXAMPLE_BYTES_PER_STUDY:
            return
        shown = _Shown(name, result, example, *_difference(example))
        size += len(example.clean_png) + len(example.adversarial_png) + len(shown.difference_png)
        yield shown


def _difference(example: Example) -> tuple[str, float]:
    """The perturbation around mid-grey, magnified to fill the range of a PNG, and the magnification."""
    clean, adversarial = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(png))), dtype=float)
        for png in (example.clean_png, example.adversarial_png)
    )
    change = adversarial - clean
    gain = 127 / max(np.abs(change).max(), 1)
    png = io.BytesIO()
    Image.fromarray((128 + gain * change).round().astype(np.uint8)).save(png, "PNG")
    return _base64(png.getvalue()), gain


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
