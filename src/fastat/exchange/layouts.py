"""What published code leaves unsaid in its checkpoints: the input normalisation, and the variant of the backbone."""

from dataclasses import dataclass, field

from fastat.data.catalog import IMAGENET_MEAN, IMAGENET_STD
from fastat.models.libraries import Normalisation

_CIFAR10 = [0.4914, 0.4822, 0.4465], [0.2471, 0.2435, 0.2616]
_CIFAR100 = [0.5071, 0.4865, 0.4409], [0.2673, 0.2564, 0.2762]
_IMAGENET = IMAGENET_MEAN, IMAGENET_STD


@dataclass(frozen=True)
class Layout:
    summary: str
    preact: str | None = None  # the variant of its PreActResNet-18, if it has one
    raw: bool = False  # its models take pixels in [0, 1]
    normalisations: dict[str, Normalisation] = field(default_factory=dict)  # by data set


LAYOUTS = {
    "jia": Layout("FGSM-PGI (Jia 2022)", "jia", raw=True),
    "rice": Layout("Robust overfitting (Rice 2020)", "rice", False, {"cifar10": _CIFAR10, "cifar100": _CIFAR100}),
    "wong": Layout("Fast is better than free (Wong 2020)", "wong", False, {"cifar10": _CIFAR10, "imagenet": _IMAGENET}),
    "robustbench-wong": Layout("RobustBench's Wong2020Fast", "gradalign", False, {"cifar10": _CIFAR10}),
    "gradalign": Layout("GradAlign (Andriushchenko 2020)", "gradalign", raw=True),
    "kim": Layout("FGSM-CKPT (Kim 2021), whose files hold their normalisation", "jia"),
    "gat": Layout("GAT (Sriramanan 2020)", raw=True),
    "nuat": Layout("NuAT (Sriramanan 2021)", raw=True),
    "free-at": Layout("Free adversarial training (Shafahi 2019)", None, False, {"imagenet": _IMAGENET}),
}
