"""ResNet-18 for small images."""

from torch import Tensor, nn

from fastat.formats.weights import Architecture
from fastat.models.layers import FourStages, conv, global_pool, projection


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.shortcut = projection(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        out = self.bn1(self.conv1(x)).relu_()
        return self.bn2(self.conv2(out)).add_(self.shortcut(x)).relu_()


class ResNet18(FourStages):
    """ResNet-18 with a 3×3 stem and no max-pool, as used on CIFAR."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(arch.shape[0], arch.width, 3), nn.BatchNorm2d(arch.width)
        self.add_stages(BasicBlock, arch.width, arch.width, (2, 2, 2, 2))
        self.linear = nn.Linear(8 * arch.width, arch.classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(global_pool(self.stages(self.bn1(self.conv1(x)).relu_())))
