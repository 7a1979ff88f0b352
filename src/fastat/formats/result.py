"""The result of attacking one weight file at one radius."""

from pathlib import Path
from typing import Any, Self

from fastat.formats.base import Document, Record
from fastat.formats.dataset import DataRef
from fastat.formats.weights import WeightsHeader

CLEAN = "clean"
WORST_CASE = "worst-case"

# The whole text of a result file whose checkpoint the run never produced, such as "recovered".
ABSENT = "null\n"


class Example(Record):
    """An adversarial example, for the report. Images are PNG files in base64."""

    attack: str
    label: int
    predicted: int
    clean_png: str
    adversarial_png: str


class Result(Document):
    KIND = "result file"

    accuracy: dict[str, float]  # fractions, by attack; CLEAN and WORST_CASE are always there
    interval: dict[str, tuple[float, float]] = {}  # the same keys: 95%, over the choice of test images
    warnings: list[str] = []  # signs of gradient masking
    images: int  # how many test images; data.sizes["test"] if all
    eps: float
    seed: int
    revision: int  # of the evaluation code
    miniature: bool  # the run or the attacks were cut down: not a result to publish
    attacks: dict[str, dict[str, Any]]  # norm, loss, steps, restarts, precision, seconds, tally, any "note"
    device: str
    data: DataRef
    weights: WeightsHeader
    indices: list[int] | None  # positions in the test split; None if all
    robust: dict[str, str]  # the same keys as accuracy; a "1" or "0" for each image
    examples: list[Example]

    @classmethod
    def read_if_present(cls, path: Path) -> Self | None:
        text = path.read_bytes()
        return None if text == ABSENT.encode() else cls.parse(text, path)


class Outcome(Document):
    """One attack on one chunk of images: the unit in which evaluations resume and are shared."""

    KIND = "chunk outcome"

    robust: str
    seconds: float
    precision: str = "fp32"  # the lowest of its search
    tally: dict[str, int] = {}  # such as how many images each part of AutoAttack broke
    examples: list[Example] = []
