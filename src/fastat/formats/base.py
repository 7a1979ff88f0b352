"""Reading and writing versioned JSON documents."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from fastat.errors import FastatError
from fastat.files import write_text
from fastat.values import explain


class Record(BaseModel):
    """A part of a document."""

    model_config = ConfigDict(defer_build=True)


class Document(Record):
    """A stored JSON object. A change that an older fastat would misread raises the default of `format`."""

    KIND: ClassVar[str]
    format: int = 1

    @classmethod
    def parse(cls, text: str | bytes, origin: Path) -> Self:
        try:
            values = json.loads(text)
            version = values["format"]
        except (ValueError, KeyError, TypeError):
            raise FastatError(f"{origin} is not a fastat {cls.KIND}") from None
        if version != cls.model_fields["format"].default:
            raise FastatError(f"{origin} has format version {version}, which needs a newer fastat")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise FastatError(f"{origin} is not a fastat {cls.KIND}: {explain(error)}") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(path.read_bytes(), path)

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=1) + "\n")

    @classmethod
    def read_lines(cls, path: Path) -> list[Self]:
        return [cls.parse(line, path) for line in path.read_bytes().splitlines()]

    @classmethod
    def write_lines(cls, path: Path, documents: Iterable[Self]) -> None:
        write_text(path, "".join(document.model_dump_json() + "\n" for document in documents))
