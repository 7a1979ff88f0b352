"""The headline figures for `dvc metrics`, which prints one line per file: so each row gets a file."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fastat.files import write_text
from fastat.formats.result import CLEAN, WORST_CASE
from fastat.reporting.lines import our_lines
from fastat.reporting.study import Study
from fastat.values import format_radius

_MINIATURE = ".miniature"
_NAME_LENGTH = 50  # characters, of up to four bytes each


def write_headlines(studies: Sequence[Study], folder: Path) -> None:
    """Clean and worst-case accuracy of each row's first checkpoint. Other studies' headlines are removed."""
    files: dict[Path, str] = {}
    for study in studies:
        taken: set[str] = set()
        for name, figures in _headlines(study):
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            path = folder / (study.manifest.name + _MINIATURE * study.miniature) / f"{name}.json"
            files[path] = json.dumps(figures, indent=1) + "\n"
    folder.mkdir(exist_ok=True)
    for path in set(folder.glob("*/*.json")) - files.keys():
        path.unlink()
    for path, text in files.items():
        write_text(path, text)


def withdraw_headlines(study: str, folder: Path) -> None:
    for name in study, study + _MINIATURE:
        for path in (folder / name).glob("*.json"):
            path.unlink()


def _headlines(study: Study) -> Iterator[tuple[str, dict[str, float]]]:
    for group, name in zip(study.groups, study.names, strict=True):
        checkpoint = study.first_checkpoint(group)
        for line in our_lines(study, group, checkpoint, group.main_radius):
            if line.kind == "absent":
                continue
            words = [name[:_NAME_LENGTH], checkpoint]
            words += [f"at {format_radius(line.eps)}"] * (group.imported or line.eps != group.record.settings["eps"])
            words += [f"seed {line.runs[0].seed} collapsed"] * (line.kind == "collapsed")
            figures = {metric: round(line.stats[metric].mean, 2) for metric in (CLEAN, WORST_CASE)}
            file_name = ".".join(re.sub(r"[^\w+=.-]+", "_", word).strip(".") or "_" for word in words)
            yield file_name, figures | {"images": line.results[0].images, "seeds": len(line.results)}
