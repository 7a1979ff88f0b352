"""Commands for weights from other code, and for it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fastat.cli.runs import Data, Device, Expect, Factory, Size


def import_weights(
    weights: Annotated[str, Argument(help="A PyTorch or safetensors checkpoint. No code in it is run.")],
    data: Data,
    backbone: Annotated[str, Option(metavar="NAME", help="See `fastat list backbones`.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets imported.safetensors.")],
    layout: Annotated[str | None, Option(metavar="NAME", help="Whose code made it; see `fastat list layouts`.")] = None,
    mean: Annotated[str | None, Option(metavar="R,G,B|none", help="Its input normalisation, with --std.")] = None,
    std: Annotated[str | None, Option(metavar="R,G,B")] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="Which of several models in the file.")] = None,
    preact: Annotated[str | None, Option(metavar="NAME", help="The variant of preact-resnet18.")] = None,
    width: Annotated[int | None, Option(metavar="N", help="Of a built-in backbone, if not 64.")] = None,
    clean_accuracy: Annotated[str | None, Option(metavar="83.8%", help="Refuse weights that score otherwise.")] = None,
    size: Size = None,
    device: Device = "auto",
    expect: Expect = None,
) -> None:
    """Make weights that were trained elsewhere ready to evaluate."""
    from fastat.data.store import prepared_folder
    from fastat.exchange.foreign import Foreign
    from fastat.exchange.importing import import_weights
    from fastat.files import SOURCE_STORE

    said = {"weights": weights, "layout": layout, "mean": mean, "std": std, "key": key, "preact": preact}
    foreign = Foreign.parse(said | {"width": width, "clean_accuracy": clean_accuracy})
    folder = prepared_folder(data, SOURCE_STORE, size=size)
    print(import_weights(foreign, backbone, folder, out, device=device, expect=expect))


def export(
    weights: Annotated[Path, Argument(help="Such as run/best.safetensors.")],
    out: Annotated[Path, Option(metavar="FILE", help="NAME.pt for a state dict, or NAME.pt2 for the whole model.")],
    factory: Factory = None,
) -> None:
    """Write weights that plain PyTorch loads."""
    from fastat.exchange.exporting import export_weights

    export_weights(weights, out, factory)
    print(out)
