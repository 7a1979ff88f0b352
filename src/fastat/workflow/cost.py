"""Rough estimates of a job's arithmetic and memory. They size its request, and never affect a result."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from fastat.attacks.registry import Attack, Auto, Screen, Stepped
from fastat.attacks.target import chunk_size
from fastat.config.spec import RunSpec
from fastat.data.catalog import DATASETS, Dataset
from fastat.workflow.studies import Training

# GFLOP for a forward pass of one 32×32 image, at width 64. A backbone that is not listed counts as the dearest.
FORWARD = {"small-cnn": 0.0056, "resnet18": 1.11, "preact-resnet18": 1.11, "wrn-34-10": 13.3, "resnet50": 2.6}
# Forward-sized passes for each image and update. The update itself takes 3, and each attack step 2.
PASSES = {"standard": 3, "free-at": 3, "fgsm-ckpt": 7, "fgsm-ga": 11, "gat": 9, "nuat": 9, "fastadv-w": 11}
PASSES |= {"elle": 14, "fgsm-bp": 7, "fgsm-ep": 7, "fgsm-mep": 7, "fgsm-pgk": 7, "fgsm-uap": 7, "liet": 7}
BESIDE_STEPS = {"pgd-at": 3, "trades": 7}  # for the methods that have `steps`
SINGLE_STEP = 5
# Image-sized tensors kept for each training image. That of ATAS is padded.
PRIORS = {"fgsm-ep": 1, "fgsm-mep": 2, "fgsm-pgk": 2, "atas": 1.6}
VALIDATION_PASSES, VALIDATION_IMAGES = 21, 1000  # PGD-10 after each epoch
SCREEN_PASSES = 500
SURVIVORS = 0.5  # the share of images that an attack has to run to its end

# Sustained GFLOP a second. Training runs in reduced precision, and evaluation at worst in fp32.
CORE_RATE, GPU_TRAINING_RATE, GPU_EVALUATION_RATE = 40, 30_000, 8_000
LIGHT_MINUTES = 10  # on one core
LIGHT_MB, HEAVY_MB, STREAMING_MB = 6_000, 8_000, 16_000

OWN_DATA = DATASETS["tiny-imagenet"]  # stands in for the user's images, whose size is not known until they are prepared


@dataclass(frozen=True)
class Cost:
    gflop: float
    gpu_rate: float
    heavy_mb: int  # for each process
    miniature: bool
    chunks: int = 1  # the most parts that it can be split into

    @property
    def light(self) -> bool:
        """Too small to gain from a GPU, or from a second core."""
        return self.miniature or self.minutes(CORE_RATE) < LIGHT_MINUTES

    @property
    def memory_mb(self) -> int:
        return LIGHT_MB if self.light else self.heavy_mb

    def minutes(self, rate: float) -> float:
        return self.gflop / rate / 60


def training_cost(training: Training) -> Cost:
    spec, data = training.spec, DATASETS.get(training.data, OWN_DATA)
    settings = spec.settings
    images = min(data.sizes["train"], settings.train_limit or data.sizes["train"])
    validated = data.sizes["test"] if settings.select_on == "test" else settings.val_size or VALIDATION_IMAGES
    validated *= 2 if settings.average and settings.select_from == "both" else 1
    passes = settings.epochs * (images * _step_passes(spec) + validated * VALIDATION_PASSES)
    image_bytes = math.prod(data.shape) * (4 if settings.precision == "fp32" else 2)
    priors = PRIORS.get(spec.method_name, 0) * images * image_bytes
    memory = _memory_mb(data, "train") + int(2 * priors / 10**6)  # a save copies them
    return Cost(passes * forward_gflop(spec, data), GPU_TRAINING_RATE, memory, settings.miniature)


def evaluation_cost(training: Training, attacks: Iterable[Attack], limit: int | None) -> Cost:
    spec, data = training.spec, DATASETS.get(training.data, OWN_DATA)
    images = min(data.sizes["test"], limit or data.sizes["test"])
    passes = images * (1 + SURVIVORS * sum(_attack_passes(attack, data.classes) for attack in attacks))
    chunks = math.ceil(images / chunk_size(data.shape))
    gflop = passes * forward_gflop(spec, data)
    return Cost(gflop, GPU_EVALUATION_RATE, _memory_mb(data, "test"), spec.settings.miniature, chunks)


def forward_gflop(spec: RunSpec, data: Dataset) -> float:
    _, height, width = data.shape
    pixels = height * width / 32**2
    if spec.backbone == "resnet50" and min(height, width) > 64:  # its stem then quarters each side
        pixels /= 4**2
    return FORWARD.get(spec.backbone, max(FORWARD.values())) * pixels * (spec.settings.width / 64) ** 2


def _step_passes(spec: RunSpec) -> int:
    steps = getattr(spec.method, "steps", None)
    passes = BESIDE_STEPS.get(spec.method_name, 3) + 2 * steps if steps else PASSES.get(spec.method_name, SINGLE_STEP)
    return passes * spec.method.updates_per_batch()


def _attack_passes(attack: Attack, classes: int) -> int:
    if isinstance(attack, Stepped):
        return 2 * attack.steps * attack.restarts
    if isinstance(attack, Screen):
        return SCREEN_PASSES
    assert isinstance(attack, Auto)
    targeted = attack.steps * min(attack.targets, classes - 1)
    parts = {"apgd-ce": 2 * attack.steps, "apgd-t": 2 * targeted, "fab-t": 3 * targeted, "square": attack.queries}
    return sum(parts[part] for part in attack.parts)


def _memory_mb(data: Dataset, split: str) -> int:
    """Images that are not streamed are held twice: as read, and as the subset in use."""
    return STREAMING_MB if data.needs_source else HEAVY_MB + 2 * data.sizes[split] * math.prod(data.shape) // 10**6
