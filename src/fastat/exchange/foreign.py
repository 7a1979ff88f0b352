"""What the user says of weights that were trained elsewhere."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from fastat.config.source import source_digest
from fastat.config.spec import backbone_code
from fastat.errors import FastatError, known
from fastat.exchange.layouts import LAYOUTS
from fastat.files import digest, typed_path
from fastat.models.preact import PREACT_VARIANTS
from fastat.values import Count, Number, Positive, Strict, parse_number


def _channels(value: object) -> object:
    """`0.5`, `0.5,0.5,0.5` and `(0.5, 0.5, 0.5)` are lists, and `none` is an empty one."""
    if str(value).lower() == "none":
        return []
    return value if isinstance(value, list) else str(value).strip("()[]").split(",")


def _fraction(value: object) -> float:
    """`83.8%`, `83.8` and `0.838` are one accuracy."""
    number = parse_number(str(value).removesuffix("%"))
    fraction = number / 100 if number > 1 or str(value).endswith("%") else number
    if not 0 <= fraction <= 1:
        raise FastatError(f"expected an accuracy such as 83.8%, got {value}")
    return fraction


class Foreign(Strict):
    """What is unset comes from the file, if it says so, or from the layout."""

    weights: str
    layout: Annotated[str, AfterValidator(lambda name: known("layout", name, LAYOUTS))] | None = None
    key: str | None = None
    mean: Annotated[list[Number], BeforeValidator(_channels)] | None = None  # empty for `none`: raw pixels
    std: Annotated[list[Positive], BeforeValidator(_channels)] | None = None
    preact: Annotated[str, AfterValidator(lambda name: known("variant", name, PREACT_VARIANTS))] | None = None
    width: Count | None = None
    clean_accuracy: Annotated[float, BeforeValidator(_fraction)] | None = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if bool(self.mean) != bool(self.std):
            raise FastatError("give both mean and std, or mean as none")
        if self.mean and max(self.mean) > 1:
            raise FastatError("mean and std are for pixels in [0, 1]; divide them by 255")
        return self

    @property
    def path(self) -> Path:
        return typed_path(self.weights)

    def id(self, content: str, backbone: str, data_identity: str) -> str:
        """`content` is a digest of the file, whose path does not matter."""
        reading = [Path(__file__).with_name(f"{name}.py") for name in ("checkpoints", "importing", "layouts", "names")]
        code = [source_digest(path.read_bytes()) for path in reading]
        return digest([code, content, backbone, backbone_code(backbone), data_identity, self.options()])

    def options(self) -> list[str]:
        """All but the file, as `fastat import` takes it."""
        said = self.model_dump(include=Foreign.model_fields.keys() - {"weights"}, exclude_defaults=True)
        return [f"--{key.replace('_', '-')}={'none' if value == [] else value}" for key, value in said.items()]
