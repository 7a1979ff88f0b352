"""The command that attacks one weight file."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fastat.cli.runs import Data, Device, Expect, Factory, Size
from fastat.errors import FastatError, within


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
    factory: Factory = None,
    surrogate_factory: Annotated[
        str | None, Option("--surrogate-backbone", metavar="FILE:FACTORY", help="Likewise, for the surrogate.")
    ] = None,
    size: Size = None,
    precision: Annotated[
        str | None, Option(metavar="auto|fp32|bf16|fp16", help="Of the search. Examples are always verified in fp32.")
    ] = None,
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
    from fastat.files import SOURCE_STORE, write_text
    from fastat.formats.dataset import MAYBE_SEEN
    from fastat.formats.result import ABSENT
    from fastat.formats.run import SELECTION_FILE, Selection
    from fastat.formats.weights import IMPORTED, WeightsHeader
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
    from fastat.data.store import prepared_folder
    from fastat.evaluation.job import Request, evaluate_file

    WeightsHeader.read(weights)  # a mistake is refused before a source is decoded
    request = Request(
        weights=weights,
        data=prepared_folder(data, SOURCE_STORE, size=size),
        attacks=attacks or DEFAULT_ATTACKS,
        eps=radius,
        limit=limit,
        seed=seed,
        surrogate=surrogate,
        miniature=miniature,
        expect=expect,
        precision=precision,
        factory=factory,
        surrogate_factory=surrogate_factory,
    )
    result = evaluate_file(request, device=device, state=state, shard=part)
    if result is None:
        return
    label = "MINIATURE, not to be published: " * result.miniature
    total = result.data.sizes["test"]
    print(f"{label}{weights} on {result.images:,} of {total:,} test images, at eps {format_radius(result.eps)}")
    width = max(map(len, result.accuracy))
    for name, accuracy in result.accuracy.items():
        (low, high), note = result.interval[name], result.attacks.get(name, {}).get("note", "")
        print(f"  {name:{width}}  {accuracy:7.2%}  (95%: {100 * low:.2f} to {100 * high:.2f})  {note}".rstrip())
    if result.data.held_out or result.data.repeated:
        print(f"{data}: {result.data.summary()}")
    if result.data.held_out and result.weights.run and result.weights.run.method == IMPORTED:
        print(MAYBE_SEEN)
    for warning in result.warnings:
        print(warning)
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
