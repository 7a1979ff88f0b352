"""The description of a prepared data set."""

from fastat.formats.base import Document, Record

DATASET_FILE = "dataset.json"


class DataRef(Record):
    """What a run or a result records of its data."""

    name: str  # a named data set only where that was verified; else "custom"
    identity: str  # known before the data is prepared; run ids hash it
    fingerprint: str  # of the prepared images and labels
    classes: list[str]
    shape: tuple[int, int, int]
    sizes: dict[str, int]  # images per split
    partial: bool = False  # a slice of the named data set


class DatasetRecord(Document, DataRef):
    KIND = "prepared data set"

    mean: list[float]  # of the training split, per channel, for pixels in [0, 1]
    std: list[float]
    source: str | None = None  # the local copy, as the user wrote it
    stream_root: str | None = None  # where the image files are, if they are decoded while training
    source_identity: str | None = None  # differs from `identity` where an unnamed source proved to be a pinned data set
