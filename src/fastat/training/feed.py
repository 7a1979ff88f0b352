"""Which images a run trains and validates on, and in which order."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from fastat.config.settings import Settings
from fastat.config.spec import RunSpec
from fastat.data.sampling import balanced_sample
from fastat.data.splits import Split
from fastat.errors import FastatError
from fastat.files import derive_seed
from fastat.methods.toolkit.context import Batch
from fastat.threat import to_pixels
from fastat.training.ranks import Ranks

SPLIT_SEED = 0  # not the run's seed: all runs on a data set hold out the same images
SMALLEST_SHARD = 2  # BatchNorm needs two values per channel


@dataclass(frozen=True)
class Sets:
    train: Split
    held_out: Split
    selection: Split  # the held-out images, or the test split if the user asked for that


def divide(spec: RunSpec, train: Split, test: Split | None, device: torch.device) -> Sets:
    held = balanced_sample(train.labels, spec.held_out(len(train)), SPLIT_SEED)
    kept = torch.ones(len(train), dtype=torch.bool).index_fill_(0, held, False).nonzero()[:, 0]
    if spec.settings.train_limit is not None and spec.settings.train_limit < len(kept):
        kept = kept[balanced_sample(train.labels[kept], spec.settings.train_limit, SPLIT_SEED)]
    selection = held_out = train.subset(held).to(device)
    if spec.settings.select_on == "test":
        if test is None:
            raise FastatError("select_on: test needs test images")
        selection = test.to(device)
    return Sets(train.subset(kept).to(device), held_out, selection)


class Feed:
    """Batches as a pure function of seed, epoch and position, so that a resumed run sees the same ones."""

    def __init__(self, split: Split, settings: Settings, ranks: Ranks) -> None:
        self.split, self.settings, self.ranks = split, settings, ranks
        smallest = SMALLEST_SHARD * ranks.count
        if min(len(split), settings.batch_size) < smallest:
            raise FastatError(f"batch_size: {ranks.count} ranks need batches of at least {smallest} images")
        full, rest = divmod(len(split), settings.batch_size)
        self.sizes = [settings.batch_size] * full
        if rest >= smallest:
            self.sizes.append(rest)
        else:  # too few for a batch of their own
            self.sizes[-1] += rest
        self.labels = split.labels.to(ranks.device)
        self.rows = torch.arange(ranks.rank, max(self.sizes), ranks.count, device=ranks.device)

    def epoch(self, epoch: int, start: int) -> Iterator[Batch]:
        """This rank's part of each batch, from batch `start` on."""
        settings, ranks = self.settings, self.ranks
        generator = torch.Generator().manual_seed(derive_seed(settings.seed, "order", epoch))
        order = torch.randperm(len(self.split), generator=generator)
        plan = [batch[ranks.rank :: ranks.count] for batch in order.split(self.sizes)[start:]]
        seed = derive_seed(settings.seed, "augmentation", epoch)
        images = self.split.batches(plan, crop=settings.crop, flip=settings.flip, seed=seed)
        mine, lengths = torch.cat(plan), [len(part) for part in plan]
        table = self.split.windows(mine, crop=settings.crop, flip=settings.flip, seed=seed)
        indices = mine.to(ranks.device).split(lengths)
        windows = [None] * len(plan) if table is None else table.to(ranks.device).split(lengths)
        for x, index, size, window in zip(images, indices, self.sizes[start:], windows, strict=True):
            yield Batch(to_pixels(x.contiguous()), self.labels[index], index, self.rows[: len(index)], size, window)
