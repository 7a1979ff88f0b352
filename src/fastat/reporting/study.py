"""A study in memory: rows of runs that may be averaged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from fastat.errors import FastatError
from fastat.formats.dataset import DataRef
from fastat.formats.result import Result
from fastat.formats.run import RunRecord
from fastat.formats.study import Manifest
from fastat.formats.weights import IMPORTED, USUAL_WIDTH
from fastat.reporting.runs import Run
from fastat.values import format_radius

MINIATURE = "Miniature: cut down to test the pipeline. Not a result to publish."


@dataclass
class Group:
    """The seeds of one row. They share data, backbone and radius, and their results share the test images' count."""

    label: str
    runs: list[Run]
    published: str | None = None
    differences: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        facts: dict[str, set[object]] = {
            "training radii": {run.record.settings["eps"] for run in self.runs},
            "backbones": {backbone_name(run.record) for run in self.runs},
            "training data": {run.record.data.fingerprint for run in self.runs},
            "test data": {result.data.fingerprint for result in self.results},
            "numbers of test images": {result.images for result in self.results},
        }
        for what, values in facts.items():
            if len(values) > 1:
                found = ", ".join(sorted(map(str, values)))
                raise FastatError(f"cannot pool the seeds of '{self.label}': they have different {what} ({found})")
        if len({run.seed for run in self.runs}) < len(self.runs):
            raise FastatError(f"cannot pool the seeds of '{self.label}': one of them is listed twice")

    @property
    def record(self) -> RunRecord:
        """The first seed's record, for what all seeds share."""
        return self.runs[0].record

    @property
    def imported(self) -> bool:
        return self.runs[0].imported

    @property
    def results(self) -> list[Result]:
        return [result for run in self.runs for result in run.measured]

    @property
    def radii(self) -> list[float]:
        return sorted({eps for run in self.runs for _, eps in run.results})

    @property
    def main_radius(self) -> float:
        """The radius that stands for the row: of those evaluated, the nearest to the training radius."""
        trained = self.record.settings["eps"]
        return min(self.radii, key=lambda eps: abs(eps - trained), default=trained)

    @property
    def setting(self) -> dict[str, str]:
        return {
            "Data": data_name(self.results[0].data if self.results else self.record.data),
            "Backbone": backbone_name(self.record),
        } | ({} if self.imported else {"Trained at": format_radius(self.record.settings["eps"])})


@dataclass
class Study:
    manifest: Manifest
    groups: list[Group]

    @classmethod
    def load(cls, manifest: Manifest) -> Self:
        groups = [
            Group(row.label, [Run.load(seed) for seed in row.seeds], row.published, row.differences)
            for row in manifest.rows
        ]
        return cls(manifest, groups)

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def trained(self) -> "Study":
        """The study without its imported rows."""
        return Study(self.manifest, [group for group in self.groups if not group.imported])

    def first_checkpoint(self, group: Group) -> str:
        """The one that stands for the row."""
        return IMPORTED if group.imported else self.manifest.checkpoints[0]

    @cached_property
    def miniature(self) -> bool:
        return self.manifest.miniature or any(run.miniature for run in self.runs)

    @property
    def title(self) -> str:
        return self.manifest.title + (" (miniature)" if self.miniature else "")

    @cached_property
    def names(self) -> list[str]:
        """A distinct name for each row: its label, then the data, backbone or radius if the rows differ in it."""
        shared = common([group.setting for group in self.groups])
        apart = [[value for key, value in group.setting.items() if key not in shared] for group in self.groups]
        return distinct([", ".join([group.label, *own]) for group, own in zip(self.groups, apart, strict=True)])


def common(facts: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """What all agree on that state it."""
    stated = {key: value for fact in sorted(facts, key=len, reverse=True) for key, value in fact.items()}
    return {key: value for key, value in stated.items() if all(fact.get(key, value) == value for fact in facts)}


def varying(facts: Sequence[Mapping[str, object]]) -> list[str]:
    """The keys whose values are not the same throughout."""
    keys = dict.fromkeys(key for fact in facts for key in fact)
    return [key for key in keys if any(fact.get(key) != facts[0].get(key) for fact in facts)]


def distinct(names: Sequence[str]) -> list[str]:
    """`names`, with repeats numbered."""
    return [name if names.count(name) == 1 else f"{name} #{names[: i + 1].count(name)}" for i, name in enumerate(names)]


def data_name(data: DataRef) -> str:
    name = f"custom {data.fingerprint[:8]}" if data.name == "custom" else data.name
    return f"{name} (slice)" if data.partial else name


def backbone_name(record: RunRecord) -> str:
    width = record.settings.get("width", USUAL_WIDTH)
    if record.settings.get("pretrained"):
        return f"{record.backbone} (pretrained)"
    return record.backbone if width == USUAL_WIDTH else f"{record.backbone} (width {width})"
