"""Commands for one data set or run."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastat.errors import FastatError, known, within

Data = Annotated[
    Path, Option(metavar="DIR", help="A folder made by `fastat prepare`, or your own images as it takes them.")
]
Size = Annotated[int | None, Option(metavar="PIXELS", help="Crop and scale your own images to squares of this side.")]
Factory = Annotated[
    str | None, Option("--backbone", metavar="FILE:FACTORY", help="The code of your own model, if the weights need it.")
]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="`cuda` fails at once if there is no GPU.")]
Expect = Annotated[str | None, Option(hidden=True)]  # the id that the workflow planned


def prepare(
    source: Annotated[str, Argument(help="A data set's name, a folder or archive of classes, or NumPy arrays.")],
    out: Annotated[Path, Option(metavar="DIR")],
    size: Size = None,
    copy: Annotated[Path | None, Option("--from", metavar="PATH", help="A local copy of the named data set.")] = None,
    partial: Annotated[bool, Option("--partial", help="Accept a slice of it; results are then miniature.")] = False,
    expect: Expect = None,
    cache: Annotated[Path | None, Option(hidden=True)] = None,
) -> None:
    """Decode a data set once, into the format that the other commands read."""
    from fastat.data.catalog import DATASETS
    from fastat.data.prepare import prepare

    # By hand, a folder called cifar10 is meant; the workflow writes a name only where it means the data set.
    is_path = Path(source).exists() and copy is None and not (expect and source in DATASETS)
    if not is_path and Path(source).name != source:
        raise FastatError(f"{source}: no such file or folder")
    name = None if is_path else known("data set or path", source, DATASETS)
    path = Path(source) if is_path else copy
    print(f"{out}: {prepare(name, path, out, size=size, partial=partial, expect=expect, cache=cache).summary()}")


def train(
    data: Data,
    method: Annotated[str, Option(metavar="NAME", help="See `fastat list methods`.")],
    backbone: Annotated[str, Option(metavar="NAME", help="See `fastat list backbones`.")],
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder.")],
    recipe: Annotated[str | None, Option(metavar="NAME", help="By default, the method's own.")] = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as epochs=10.")] = None,
    size: Size = None,
    device: Device = "auto",
    save_every: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="By default, as often as 1% of the time allows.")
    ] = None,
    selects: Annotated[bool, Option("--select/--no-select", help="Publish best and last at the end.")] = True,
    expect: Expect = None,
) -> None:
    """Train one model. Run it again to resume."""
    given = _assignments(settings or [])
    from fastat.training.train import fit

    ranks = fit(
        data, method, backbone, recipe, given, out, size=size, device=device, expect=expect, save_every=save_every
    )
    if selects and ranks.first:
        select(out)


def _assignments(texts: list[str]) -> dict[str, Any]:
    from fastat.values import read_yaml

    given = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (equals and value):
            raise FastatError(f"--set {text}: expected KEY=VALUE")
        with within(f"--set {key}"):
            given[key] = read_yaml(value)
    return given


def select(
    run: Annotated[Path, Argument(help="The folder of a finished run.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, the run's own folder.")] = None,
) -> None:
    """Publish a run's best and last weights, with their epoch, split and score."""
    from fastat.training.select import select

    for name, chosen in select(run, out).checkpoints.items():
        print(
            f"{(out or run) / name}.safetensors: epoch {chosen.epoch}{', averaged weights' * chosen.averaged}, "
            f"pgd-10 {chosen.score:.1%} on {chosen.images:,} {chosen.split} images"
        )
