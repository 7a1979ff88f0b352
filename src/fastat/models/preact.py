"""Pre-activation networks: PreActResNet-18 and WRN-34-10."""

import math
from functools import partial

from torch import Tensor, nn

from fastat.formats.weights import Architecture
from fastat.models.layers import FourStages, conv, global_pool, stage

# Whether the projection takes the raw input, and whether BatchNorm and ReLU precede the pool.
PREACT_VARIANTS = {"jia": (False, False), "rice": (False, True), "wong": (True, True), "gradalign": (True, False)}


class PreActBlock(nn.Module):
    """The projection, where there is one, takes the activated input unless `projects_raw`."""

    def __init__(self, inputs: int, outputs: int, stride: int, projects_raw: bool = False) -> None:
        super().__init__()
        self.projects_raw = projects_raw
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), conv(inputs, outputs, 3, stride)
        self.bn2, self.conv2 = nn.BatchNorm2d(outputs), conv(outputs, outputs, 3)
        self.shortcut = nn.Sequential(conv(inputs, outputs, 1, stride)) if (inputs, 1) != (outputs, stride) else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.bn1(x).relu_()
        out = self.conv2(self.bn2(self.conv1(active)).relu_())
        return out.add_(x if self.shortcut is None else self.shortcut(x if self.projects_raw else active))


class PreActResNet18(FourStages):
    """PreActResNet-18. `preact=jia` ends in a 4×4 pool; `preact=rice` in BatchNorm, ReLU and a global pool."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.conv1 = conv(arch.shape[0], arch.width, 3)
        projects_raw, final_norm = PREACT_VARIANTS[arch.preact]
        self.add_stages(partial(PreActBlock, projects_raw=projects_raw), arch.width, arch.width, (2, 2, 2, 2))
        height, width = (math.ceil(side / 8) for side in arch.shape[1:])
        self.bn = nn.BatchNorm2d(8 * arch.width) if final_norm else None
        self.pool = (height, width) if final_norm else (min(height, 4), min(width, 4))
        self.linear = nn.Linear(8 * arch.width * (height // self.pool[0]) * (width // self.pool[1]), arch.classes)

    def forward(self, x: Tensor) -> Tensor:
        out = self.stages(self.conv1(x))
        if self.bn is not None:
            out = self.bn(out).relu_()
        return self.linear(nn.functional.avg_pool2d(out, self.pool).flatten(1))


class WideResNet34(nn.Module):
    """WRN-34-10: three stages of five blocks, 160, 320 and 640 channels wide."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        stem, width = max(arch.width // 4, 1), arch.width * 5 // 2
        self.conv1 = conv(arch.shape[0], stem, 3)
        self.block1 = stage(PreActBlock, stem, width, 5, 1)
        self.block2 = stage(PreActBlock, width, 2 * width, 5, 2)
        self.block3 = stage(PreActBlock, 2 * width, 4 * width, 5, 2)
        self.bn1 = nn.BatchNorm2d(4 * width)
        self.fc = nn.Linear(4 * width, arch.classes)
        nn.init.zeros_(self.fc.bias)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")

    def forward(self, x: Tensor) -> Tensor:
        out = self.block3(self.block2(self.block1(self.conv1(x))))
        return self.fc(global_pool(self.bn1(out).relu_()))
