"""The data sets that have a name."""

from dataclasses import dataclass

from fastat.errors import FastatError, known

IMAGENET_MEAN = [0.485, 0.456, 0.406]
IMAGENET_STD = [0.229, 0.224, 0.225]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    title: str
    classes: int
    shape: tuple[int, int, int]
    sizes: dict[str, int]
    url: str | None = None  # of the official archive
    md5: str | None = None  # of the official archive, as its users publish it
    fingerprint: str | None = None  # of the prepared content, where it is pinned
    tests_on_val: bool = False  # the official test images have no labels
    needs_source: bool = False  # only the user can supply it, and it is streamed from there


DATASETS = {
    "digits": Dataset(
        title="Digits",
        classes=10,
        shape=(1, 8, 8),
        sizes={"train": 1437, "test": 360},
        fingerprint="9138af53857a13cc",
    ),
    "cifar10": Dataset(
        title="CIFAR-10",
        classes=10,
        shape=(3, 32, 32),
        sizes={"train": 50_000, "test": 10_000},
        url="https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        md5="c58f30108f718f92721af3b95e74349a",
        fingerprint="e785d09e5687758d",
    ),
    "cifar100": Dataset(
        title="CIFAR-100",
        classes=100,
        shape=(3, 32, 32),
        sizes={"train": 50_000, "test": 10_000},
        url="https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
        md5="eb9058c3a382ffc7106e4002c42a8d85",
    ),
    "tiny-imagenet": Dataset(
        title="Tiny ImageNet",
        classes=200,
        shape=(3, 64, 64),
        sizes={"train": 100_000, "test": 10_000},
        url="http://cs231n.stanford.edu/tiny-imagenet-200.zip",
        md5="90528d7ca1a48142e341f4ef8d21d0de",
        tests_on_val=True,
    ),
    "imagenet": Dataset(
        title="ImageNet",
        classes=1000,
        shape=(3, 224, 224),
        sizes={"train": 1_281_167, "test": 50_000},
        tests_on_val=True,
        needs_source=True,
    ),
}


def spelled(name: str | None) -> str | None:
    """The key of `DATASETS` that `name` spells. None stands for the user's own data."""
    return None if name is None else known("data set", name, DATASETS)


def no_copy(name: str, reason: str) -> FastatError:
    """The error for a data set that cannot be fetched, with the ways to supply it."""
    return FastatError(
        f"{reason}; name a local copy with `sources: {{{name}: PATH}}` in params.yaml, "
        f"or run `fastat prepare {name} --from PATH --out DIR`"
    )
