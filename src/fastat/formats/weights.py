"""The description inside a weight file, which is a safetensors file."""

from pathlib import Path
from typing import Self

from safetensors import SafetensorError, safe_open

from fastat.errors import FastatError
from fastat.formats.base import Document, Record
from fastat.formats.run import Checkpoint, RunRecord

METADATA_KEY = "fastat"
OWN_MODULE = "custom"  # the backbone's name when the user passed an nn.Module
USUAL_WIDTH = 64
IMPORTED = "imported"  # the name of both the method and the one checkpoint of weights that were trained elsewhere


class Architecture(Record):
    backbone: str
    width: int
    preact: str
    shape: tuple[int, int, int]
    classes: int
    mean: list[float] | None  # the model subtracts it from its input; None for no normalisation
    std: list[float] | None
    code: str | None = None  # a digest of the factory's source, if `backbone` names one


class WeightsHeader(Document):
    KIND = "weight file"

    architecture: Architecture
    digest: str  # of the tensors
    run: RunRecord | None = None  # both are added by selection
    checkpoint: Checkpoint | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise FastatError(f"{path} is not a fastat {cls.KIND}: there is no such file")
        try:
            with safe_open(path, framework="numpy") as file:
                return cls.parse((file.metadata() or {}).get(METADATA_KEY, ""), path)
        except SafetensorError as error:
            raise FastatError(f"{path} is not a fastat {cls.KIND}: {error}") from None

    def metadata(self) -> dict[str, str]:
        return {METADATA_KEY: self.model_dump_json()}
