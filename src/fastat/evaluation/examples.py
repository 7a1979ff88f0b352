"""A few adversarial examples as pictures, for the report."""

import base64
import io

import torch
from PIL import Image
from torch import Tensor

from fastat.evaluation.chunks import Chunk
from fastat.formats.result import Example

SHOWN = 2  # per attack


def pick_examples(chunk: Chunk, attack: str, robust: Tensor, found: Tensor) -> list[Example]:
    """The first and last of the images that the attack broke: chunks are in class order."""
    broken = (chunk.correct & ~robust).nonzero()[:, 0]
    if len(broken) == 0 or chunk.x.shape[1] not in (1, 3):
        return []
    picked = broken[torch.linspace(0, len(broken) - 1, min(SHOWN, len(broken))).long()]
    predicted = chunk.target.model(found[picked]).argmax(1)
    return [
        Example(
            attack=attack,
            label=int(chunk.y[index]),
            predicted=int(prediction),
            clean_png=_png(chunk.x[index]),
            adversarial_png=_png(found[index]),
        )
        for index, prediction in zip(picked, predicted, strict=True)
    ]


def _png(image: Tensor) -> str:
    pixels = (image * 255).round().byte().permute(1, 2, 0).squeeze(2).cpu().numpy()
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return base64.b64encode(stream.getvalue()).decode()
