"""Commands for one data set or run."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastat.errors import FastatError, known, within

Data = Annotated[Path, Option(metavar="DIR", help="A folder made by `fastat prepare`.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="`cuda` fails at once if there is no GPU.")]
Expect = Annotated[str | None, Option(hidden=True)]  # the id that the workflow planned


def prepare(
    source: Annotated[str, Argument(help="A data set's name, or a folder or archive of train/ and test/ classes.")],
    out: Annotated[Path, Option(metavar="DIR")],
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
    record = prepare(name, Path(source) if is_path else copy, out, partial=partial, expect=expect, cache=cache)
    print(
        f"{out}: {record.name}, {len(record.classes)} classes, {record.sizes['train']:,} training and "
        f"{record.sizes['test']:,} test images, fingerprint {record.fingerprint}"
    )


def train(
    data: Data,
    method: Annotated[str, Option(metavar="NAME", help="See `fastat list methods`.")],
    backbone: Annotated[str, Option(metavar="NAME", help="See `fastat list backbones`.")],
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder.")],
    recipe: Annotated[str | None, Option(metavar="NAME", help="By default, the method's own.")] = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as epochs=10.")] = None,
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

    ranks = fit(data, method, backbone, recipe, given, out, device=device, expect=expect, save_every=save_every)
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
            f"{(out or run) / name}.safetensors: epoch {chosen.epoch}, "
            f"pgd-10 {chosen.score:.1%} on {chosen.images:,} {chosen.split} images"
        )


def evaluate(
    weights: Annotated[Path, Argument(help="Such as run/best.safetensors.")],
    data: Data,
    attacks: Annotated[
        list[str] | None, Option("--attack", metavar="NAME", help="By default, pgd-10 and autoattack.")
    ] = None,
    eps: Annotated[str | None, Option(metavar="8/255", help="By default, the radius of the weights' training.")] = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="A seeded, class-balanced sample.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE.json", help="Keep the outcome of every image.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the attacks and the sample.")] = 0,
    surrogate: Annotated[Path | None, Option(metavar="WEIGHTS", help="For the transfer attack.")] = None,
    device: Device = "auto",
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Keep finished chunks here, and resume from them.")
    ] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Only add the I-th of N parts to --state.")] = None,
    miniature: Annotated[bool, Option(hidden=True)] = False,
    if_selected: Annotated[bool, Option(hidden=True)] = False,
    expect: Expect = None,
) -> None:
    """Attack a model on the test split."""
    from fastat.files import write_text
    from fastat.formats.result import ABSENT
    from fastat.formats.run import SELECTION_FILE, Selection
    from fastat.values import format_radius, parse_radius

    with within("--eps"):
        radius = None if eps is None else parse_radius(eps)
    part = _shard(shard, state)
    if out and out.suffix != ".json":
        raise FastatError(f"--out {out}: the name must end in .json")
    if if_selected and weights.stem not in Selection.read(weights.with_name(SELECTION_FILE)).checkpoints:
        print(f"the run has no {weights.stem} checkpoint")
        if out and not shard:
            write_text(out, ABSENT)
        return
    from fastat.attacks.registry import DEFAULT_ATTACKS
    from fastat.evaluation.job import Request, evaluate_file

    request = Request(weights, data, attacks or DEFAULT_ATTACKS, radius, limit, seed, surrogate, miniature, expect)
    result = evaluate_file(request, device=device, state=state, shard=part)
    if result is None:
        return
    label = "MINIATURE, not to be published: " * result.miniature
    total = result.data.sizes["test"]
    print(f"{label}{weights} on {result.images:,} of {total:,} test images, at eps {format_radius(result.eps)}")
    width = max(map(len, result.accuracy))
    for name, accuracy in result.accuracy.items():
        print(f"  {name:{width}}  {accuracy:7.2%}  {result.attacks.get(name, {}).get('note', '')}".rstrip())
    if out:
        result.write(out)


def _shard(text: str | None, state: Path | None) -> tuple[int, int]:
    if text is None:
        return 0, 1
    with suppress(ValueError):
        number, count = map(int, text.split("/"))
        if 1 <= number <= count and state:
            return number - 1, count
    raise FastatError(f"--shard {text}: expected I/N with 1 <= I <= N, together with --state")
