"""A split serves batches of images; the usual one holds them all on the device."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from fastat.data.draws import uniform


class Split(ABC):
    """Labelled images. Batches are NCHW, on the split's device and in the stored dtype."""

    labels: Tensor  # int64, on the CPU
    shape: tuple[int, int, int]

    def __len__(self) -> int:
        return len(self.labels)

    @abstractmethod
    def subset(self, indices: Tensor) -> "Split":
        """These images alone, numbered from 0."""

    @abstractmethod
    def to(self, device: torch.device | str) -> "Split":
        """The same split, serving its batches on `device`."""

    @abstractmethod
    def take(self, indices: Tensor) -> Tensor:
        """These images, unaugmented."""

    @abstractmethod
    def batches(self, plan: Sequence[Tensor], *, crop: int, flip: bool, seed: int) -> Iterator[Tensor]:
        """One augmented batch for each CPU tensor of indices in `plan`.

        An image's augmentation depends on `seed` and its index alone, so a resumed epoch, or one that ranks share,
        sees the same images. Each epoch needs its own seed.
        """

    def windows(self, indices: Tensor, *, crop: int, flip: bool, seed: int) -> Tensor | None:
        """Where `batches` takes each image from its padded self: rows of top, left, and 1 if it is mirrored.

        None for a split that augments in another way.
        """
        return None


class TensorSplit(Split):
    """Images in memory. Augmentation pads `crop` zeros on each side, crops at random, and flips."""

    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self.images = images.detach()
        self.labels = labels.to("cpu", torch.int64)
        _, channels, height, width = images.shape
        self.shape = channels, height, width

    def subset(self, indices: Tensor) -> "TensorSplit":
        return TensorSplit(self.take(indices), self.labels[indices.cpu()])

    def to(self, device: torch.device | str) -> "TensorSplit":
        return TensorSplit(self.images.to(device), self.labels)

    def take(self, indices: Tensor) -> Tensor:
        return self.images.index_select(0, indices.to(self.images.device))

    def windows(self, indices: Tensor, *, crop: int, flip: bool, seed: int) -> Tensor:
        choices = uniform(seed, "augment", indices.numpy(), 3) * (2 * crop + 1, 2 * crop + 1, 1 + flip)
        return torch.from_numpy(choices).long()

    def batches(self, plan: Sequence[Tensor], *, crop: int, flip: bool, seed: int) -> Iterator[Tensor]:
        if len(plan) == 0:
            return
        indices = torch.cat(list(plan))
        table = torch.vstack([indices, self.windows(indices, crop=crop, flip=flip, seed=seed).T]).to(self.images.device)
        for rows, top, left, mirrored in table.split([len(batch) for batch in plan], dim=1):
            images = self.take(rows)
            if crop:
                images = _shift(images, crop, top, left)
            if flip:
                images = torch.where(mirrored.bool().view(-1, 1, 1, 1), images.flip(3), images)
            yield images


def _shift(images: Tensor, padding: int, top: Tensor, left: Tensor) -> Tensor:
    """Each image's window at (top, left) of its padded self, gathered from a view of all windows."""
    count, _, height, width = images.shape
    windows = functional.pad(images, [padding] * 4).unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(count, device=images.device), :, top, left]
