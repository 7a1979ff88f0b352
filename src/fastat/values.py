"""Values as users type them, and the strict model that all settings build on."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from fastat.errors import FastatError, unknown


def parse_number(value: object) -> float:
    """A finite number from `0.1`, `5e-4` or `8/255`."""
    try:
        numerator, slash, denominator = str(value).partition("/")
        return float(Fraction(float(numerator)) / Fraction(float(denominator) if slash else 1))
    except (ValueError, ZeroDivisionError, OverflowError):
        raise FastatError(f"'{value}' is not a finite number, such as 0.1, 5e-4 or 8/255") from None


def parse_radius(value: object) -> float:
    """A distance between pixels in [0, 1]."""
    radius = parse_number(value)
    if radius < 0:
        raise FastatError(f"a radius cannot be negative, got {value}")
    if radius >= 1:
        hint = f"; did you mean {radius:g}/255?" if radius < 255 else ""
        raise FastatError(f"pixels lie in [0, 1], so a radius of {value} covers every image{hint}")
    return radius


def format_radius(radius: float) -> str:
    """`8/255` for exactly that radius, and `0.031 (7.9/255)` for one that is only near it."""
    levels = radius * 255
    return f"{round(levels)}/255" if round(levels) / 255 == radius else f"{radius!r} ({levels:.1f}/255)"


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise FastatError(f"expected a whole number, got {value}")
    return value


Number = Annotated[float, BeforeValidator(parse_number)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Radius = Annotated[float, BeforeValidator(parse_radius)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]


class Strict(BaseModel):
    """Frozen settings that refuse an unknown key, naming the nearest valid one."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return values

    @classmethod
    def parse(cls, values: object) -> Self:
        """Validate `values`; the error is one line that starts with the key at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise FastatError(explain(error)) from None


def explain(error: ValidationError) -> str:
    """The first fault of a validation, in one line."""
    fault = error.errors()[0]
    if fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        message = "is required"
    elif fault["type"] == "string_type" and not isinstance(fault["input"], list | dict | None):
        message = f"expected text, but this reads as {fault['input']}; put it in quotes"
    elif fault["type"] in ("model_type", "dict_type"):
        message = f"expected keys and values, got {fault['input']!r:.60}"
    else:
        message = f"{fault['msg'][0].lower()}{fault['msg'][1:]}, got {fault['input']!r:.60}"
    key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    return f"{key}: {message}" if key else message


class _Loader(yaml.SafeLoader):
    """YAML keeps the last of two equal keys without a word, which would drop a setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise FastatError(f"line {key.start_mark.line + 1}: the key '{key.value}' is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        """YAML would read 010 as 8, and 1:30 as 90."""
        return int(node.value) if node.value.lstrip("+-").replace("_", "").isdecimal() else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)


def read_yaml(text: str | bytes) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise FastatError(" ".join(re.sub(r'in "<\w+ string>",', "at", str(error)).split())) from None
