"""The names of tensors in other people's code, where they differ from ours."""

import re
from collections.abc import Collection

from torch import Tensor

_WRAPPERS = ("module.", "_orig_mod.")  # of DataParallel and torch.compile
_WIDE = "wrn-34-10"


def to_published(backbone: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    if backbone != _WIDE:
        return tensors
    return {
        re.sub(r"^(block\d)\.", r"\1.layer.", name).replace(".shortcut.0.", ".convShortcut."): tensor
        for name, tensor in tensors.items()
    }


def from_published(backbone: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    if backbone != _WIDE:
        return tensors
    return {
        re.sub(r"^(block\d)\.layer\.", r"\1.", name).replace(".convShortcut.", ".shortcut.0."): tensor
        for name, tensor in tensors.items()
        if not name.startswith("sub_block1.")  # TRADES's code, and all that copies it, builds this and never calls it
    }


def unwrapped(tensors: dict[str, Tensor], wanted: Collection[str]) -> dict[str, Tensor]:
    """Without the prefixes that wrappers add to every name. A model may itself start with a layer called `module`."""
    for prefix in _WRAPPERS:
        if tensors and all(name.startswith(prefix) for name in tensors) and not tensors.keys() <= set(wanted):
            return unwrapped({name.removeprefix(prefix): tensor for name, tensor in tensors.items()}, wanted)
    return tensors
