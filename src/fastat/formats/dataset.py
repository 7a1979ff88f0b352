"""The description of a prepared data set."""

from fastat.formats.base import Document, Record

DATASET_FILE = "dataset.json"
SPLIT_FILES = {"train": "prepared-train.npz", "test": "prepared-test.npz"}

# Of imported weights on a test split that fastat held out.
MAYBE_SEEN = (
    "If these weights were trained on this source, they have seen its test images, and the figures are too high."
)


class DataRef(Record):
    """What a run or a result records of its data."""

    name: str  # a named data set only where that was verified; else "custom"
    identity: str  # known before the data is prepared; run ids hash it
    fingerprint: str  # of the prepared images and labels
    classes: list[str]
    shape: tuple[int, int, int]
    sizes: dict[str, int]  # images per split
    partial: bool = False  # a slice of the named data set
    held_out: bool = False  # the source has no test split, so fastat made one
    resized: bool = False  # images were cropped or scaled to `shape`
    repeated: int = 0  # test images that the source's own training split also has, pixel for pixel

    def summary(self) -> str:
        """One line on the data, with what fastat did to it and what makes its test split suspect."""
        _, height, width = self.shape
        parts = [
            self.name,
            f"{len(self.classes):,} classes",
            f"{self.sizes['train']:,} training and {self.sizes['test']:,} test images"
            + self.held_out * " (held out by fastat, as the source has no test split)"
            + bool(self.repeated) * f" ({self.repeated:,} of them also in the training split)",
            self.resized * "resized to " + f"{width}×{height} pixels",
            f"fingerprint {self.fingerprint}",
        ]
        return ", ".join(parts)


class DatasetRecord(Document, DataRef):
    KIND = "prepared data set"

    mean: list[float]  # of the training split, per channel, for pixels in [0, 1]
    std: list[float]
    source: str | None = None  # the local copy, as the user wrote it
    size: int | None = None  # the side that the user asked for, which is part of the identity
    stream_root: str | None = None  # where the image files are, if they are decoded while training
    source_identity: str | None = None  # differs from `identity` where an unnamed source proved to be a pinned data set
