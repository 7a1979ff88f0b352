"""The schema of params.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, field_validator

from fastat.errors import FastatError, known, within
from fastat.exchange.foreign import Foreign
from fastat.formats.study import Figure
from fastat.values import Count, Positive, Radius, Strict, Whole, read_yaml
from fastat.workflow import layout

CHECKPOINTS = ("best", "last", "recovered")
RESERVED: tuple[str, ...] = ("all", "all_tables", "all_figures")
RESERVED += ("prepare", "train", "select", "import_weights", "evaluate", "evaluate_shard")
MOST_LISTED = 1000  # seeds, radii, attacks or rows


def _listed(value: object) -> object:
    if isinstance(value, list) and len(value) > MOST_LISTED:
        raise FastatError(f"it lists {len(value):,}, and the limit is {MOST_LISTED:,}")
    return value if isinstance(value, list) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    for position, value in enumerate(values):
        if value in values[:position]:
            raise FastatError(f"{value} is listed twice")
    return values


def _plain_name(name: str) -> str:
    """Names become folders and Snakemake targets."""
    if not (name[:1].isalnum() and all(letter.isalnum() or letter in "-_" for letter in name) and len(name) <= 100):
        raise FastatError(f"'{name}' cannot be a name: use up to 100 letters, digits, - and _")
    return name


def _attack_text(value: object) -> object:
    """`{name: cw, steps: 30}` is `cw:steps=30`."""
    if not isinstance(value, Mapping):
        return value
    if "name" not in value:
        raise FastatError("write an attack with settings as {name: cw, steps: 30}")
    return f"{value['name']}:" + ",".join(f"{key}={given}" for key, given in value.items() if key != "name")


_EMPTY_IF_BLANK = BeforeValidator(lambda value: value or {})
Name = Annotated[str, AfterValidator(_plain_name)]
Values = Annotated[dict[str, Any], _EMPTY_IF_BLANK]
Seeds = Annotated[list[Whole], BeforeValidator(_listed), Field(min_length=1), AfterValidator(_distinct)]
Radii = Annotated[list[Radius], BeforeValidator(_listed), Field(min_length=1), AfterValidator(_distinct)]
Attacks = Annotated[list[Annotated[str, BeforeValidator(_attack_text)]], BeforeValidator(_listed)]
Checkpoint = Annotated[str, AfterValidator(lambda name: known("checkpoint", name, CHECKPOINTS))]
FigureName = Annotated[Figure, BeforeValidator(lambda name: known("figure", str(name), get_args(Figure)))]


class Choices(Strict):
    """What a study sets for all its rows, and a row may set again."""

    data: str | None = None
    backbone: str | None = None
    recipe: str | None = None  # if unset, the method's own
    set: Values = {}
    seeds: Seeds | None = None  # if unset, [0]


class Row(Choices):
    method: str
    label: str | None = None
    published: str | None = None  # its name in the published table


class ImportedRow(Foreign):
    """Weights that were trained elsewhere."""

    label: str | None = None
    data: str | None = None
    backbone: str | None = None
    eps: Radius | None = None  # if unset, the study's


def _row(value: object) -> Row | ImportedRow:
    if isinstance(value, Mapping) and "method" not in value and value.keys() & Foreign.model_fields.keys():
        return ImportedRow.parse(value)
    return Row.parse({"method": value} if isinstance(value, str) else value)


Rows = Annotated[list[Annotated[Row | ImportedRow, PlainValidator(_row)]], BeforeValidator(_listed)]


class Source(Strict):
    path: str
    size: Count | None = None  # the side to which the user's own images are cropped and scaled


def _source(value: object) -> object:
    return {"path": value} if value and not isinstance(value, Mapping) else value or None


class Published(Strict):
    paper: Literal["jia2022", "li2020"]
    table: Annotated[str, BeforeValidator(str)]


class Study(Choices):
    title: str | None = None
    methods: Annotated[Rows, Field(min_length=1)]
    checkpoints: Annotated[
        list[Checkpoint], BeforeValidator(_listed), Field(min_length=1), AfterValidator(_distinct)
    ] = [
        "best",
        "last",
    ]
    attacks: Attacks | None = None  # if unset, the default attacks; [] for none
    columns: Attacks | None = None  # the attacks that the table shows, if not all
    radii: Radii | None = None  # else each row's eps
    test_images: Count | None = None
    surrogate: Row = Row(method="pgd-at", seeds=[1000])
    table: bool = True
    compare: str | None = None  # the label of the row against which the others are tested
    standalone: bool = False  # a shipped study that all_tables and all_figures leave out
    figures: Annotated[list[FigureName], BeforeValidator(_listed)] = []
    published: Published | None = None
    notes: Annotated[list[str], BeforeValidator(_listed)] = []


class Miniature(Strict):
    epochs: Count = 2
    batch_size: Count = 8
    train_limit: Count = 32
    val_size: Count = 8
    width: Count = 4
    clip_norm: Positive = 1.0  # a recipe's rate can diverge on such small batches
    test_images: Count = 8
    seeds: Count = 2  # at most


class Params(Strict):
    run: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
    miniature: Miniature | None = None
    set: Values = {}  # for every row of every study
    test_images: Count | None = None  # for every study
    sources: Annotated[dict[Name, Annotated[Source | None, BeforeValidator(_source)]], _EMPTY_IF_BLANK] = {}
    recipes: Annotated[dict[Name, Values], _EMPTY_IF_BLANK] = {}
    studies: Annotated[dict[Name, Study], _EMPTY_IF_BLANK] = {}
    add_rows: Annotated[dict[str, Rows], _EMPTY_IF_BLANK] = {}  # to the papers' studies, by target

    @field_validator("miniature", mode="before")
    @classmethod
    def _switch(cls, value: object) -> object:
        # Snakemake's --config passes `true` on as text.
        return {"true": {}, "false": None}.get(str(value).lower(), value)


class _PaperFile(Strict):
    studies: dict[Name, Study]


def read_params(overrides: Mapping[str, Any]) -> tuple[Params, dict[str, Study]]:
    """params.yaml with top-level keys overridden, and the papers' studies."""
    params = _parse(layout.PARAMS, Params, overrides)
    papers: dict[str, Study] = {}
    for path in sorted(layout.PAPER_STUDIES.glob("*.yaml")):
        papers |= _parse(path, _PaperFile, {}).studies
    for name in params.studies:
        if name in papers or name in RESERVED:
            raise FastatError(f"{layout.PARAMS}: studies.{name}: that name is taken by the workflow")
    return params, papers


def _parse(path: Path, schema: type[Strict], overrides: Mapping[str, Any]) -> Any:
    if not path.is_file():
        raise FastatError(f"there is no {path} here; run this in a study folder")
    with within(path):
        values = read_yaml(path.read_bytes())
        if not isinstance(values, dict):
            raise FastatError("expected keys such as run: and studies:")
        return schema.parse(values | dict(overrides))
