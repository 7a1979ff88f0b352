"""From a source to a prepared folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fastat.data import sources, storage
from fastat.data.catalog import DATASETS, IMAGENET_MEAN, IMAGENET_STD, Dataset, spelled
from fastat.data.content import CUSTOM, Content, canonical, describe
from fastat.data.holdout import hold_out
from fastat.data.identity import identity
from fastat.data.readers import folders
from fastat.errors import FastatError
from fastat.formats.dataset import DatasetRecord

Prepared = tuple[DatasetRecord, dict[str, storage.Arrays]]


def prepare(
    name: str | None,
    source: Path | None,
    out: Path,
    *,
    size: int | None = None,
    partial: bool = False,
    expect: str | None = None,
    cache: Path | None = None,
) -> DatasetRecord:
    """Make `out` hold a named data set, or with no name the user's own, unless it already does.

    `size`, for the user's own data, is the side in pixels of the squares that images are cropped and scaled to. Without
    it, only mixed or large images are. `partial` accepts a `source` that is a slice of the named data set or a stand-in
    for it. `expect` is the identity that the source must still have, and `cache` is as for `identity`. The record's
    `summary()` is the line to show.
    """
    name = spelled(name)
    wanted = identity(name, source, size=size, partial=partial, cache=cache)
    if expect not in (None, wanted):
        raise FastatError(f"{source or name} has changed: its identity is {wanted}, not {expect}; run again")
    held = storage.occupant(out)
    if held and held.source_identity == wanted and (partial or not held.partial) and not _moved(held, source):
        return held

    with tempfile.TemporaryDirectory(prefix="fastat-") as scratch:
        with _blaming(source or name):
            if name and source and DATASETS[name].needs_source:
                record, splits = _indexed(DATASETS[name], source, wanted)
            else:
                record, splits = _arranged(sources.read(name, source, size, Path(scratch)))
            record.identity = record.source_identity = wanted
            record.source, record.size = str(source) if source else None, size
            if name:
                record.name = name
                record.partial = not _verify(record, DATASETS[name], partial=partial and source is not None)
            elif expect is None:  # a workflow has already planned its runs on this source's own identity
                _recognise(record)
        with _blaming(out):
            storage.write(out, record, splits)
    return record


def _moved(record: DatasetRecord, source: Path | None) -> bool:
    """Whether the record streams from another copy than `source`."""
    return bool(record.stream_root and source and Path(record.stream_root) != sources.unwrapped(source.resolve()))


@contextmanager
def _blaming(place: object) -> Iterator[None]:
    """Start each error, the system's included, with `place`. Readers name files relative to the source."""
    try:
        yield
    except (FastatError, OSError) as error:
        raise FastatError(f"{place}: {error}") from None


def _arranged(content: Content) -> Prepared:
    """Both splits in canonical order, with a test split held out if there is none."""
    train, digests = canonical(content.splits["train"])
    if "test" in content.splits:
        test, test_digests = canonical(content.splits["test"])
        repeated = int(np.isin(test_digests, digests).sum())
    else:
        chosen = hold_out(train.labels, digests, content.classes)
        train, test, repeated = train.take(~chosen), train.take(chosen), 0
    splits = {"train": train, "test": test}
    record = describe(content._replace(splits=splits))
    record.held_out, record.repeated = "test" not in content.splits, repeated
    return record, {name: split._asdict() for name, split in splits.items()}


def _indexed(dataset: Dataset, source: Path, manifest: str) -> Prepared:
    """List the files, to be decoded while training. The digest of their contents serves as the fingerprint."""
    if not source.is_dir():
        raise FastatError(f"{dataset.title} is read in place, so unpack it into train/CLASS/ and val/CLASS/")
    root = sources.unwrapped(source.resolve())
    index = folders.index(root, tests_on_val=dataset.tests_on_val)
    record = DatasetRecord(
        name=CUSTOM,  # until it is verified
        identity=manifest,
        fingerprint=manifest,
        classes=index.classes,
        shape=dataset.shape,
        sizes={split: len(files.names) for split, files in index.splits.items()},
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
        stream_root=str(root),
    )
    return record, {
        split: {
            "files": np.array([os.fsencode(name) for name in files.names]),
            "sizes": np.array([(root / name).stat().st_size for name in files.names], np.int64),
            "labels": files.labels,
        }
        for split, files in index.splits.items()
    }


def _verify(record: DatasetRecord, dataset: Dataset, *, partial: bool) -> bool:
    """Whether the record is all of `dataset`. Anything else is refused, unless `partial` and its shape is right."""
    if record.held_out or "test" not in record.sizes:
        raise FastatError(f"{dataset.title} has its own test split, but this has no test or val folder")
    if record.resized:
        raise FastatError(f"{dataset.title} has images of shape {dataset.shape}, but some of these have another")
    if record.shape != dataset.shape:
        raise FastatError(f"{dataset.title} has images of shape {dataset.shape}, but these have {record.shape}")
    counts = {"classes": (len(record.classes), dataset.classes)}
    counts |= {f"{split} images": (record.sizes[split], size) for split, size in dataset.sizes.items()}
    for what, (found, whole) in counts.items():
        if found != whole and not partial:
            raise FastatError(f"{dataset.title} has {whole:,} {what}, but this has {found:,}")
    genuine = dataset.fingerprint in (None, record.fingerprint)
    if not genuine and not partial:
        raise FastatError(
            f"the pixels or labels are not those of {dataset.title} (fingerprint {record.fingerprint}, "
            f"not {dataset.fingerprint}); lossy copies, such as JPEG, differ"
        )
    return genuine and all(found == whole for found, whole in counts.values())


def _recognise(record: DatasetRecord) -> None:
    """Give a copy of a pinned data set its name and identity."""
    for name, dataset in DATASETS.items():
        if dataset.fingerprint == record.fingerprint:
            record.name, record.identity = name, record.fingerprint
