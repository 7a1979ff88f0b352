"""ResNet-50, with the names of torchvision's tensors."""

from torch import Tensor, nn

from fastat.formats.weights import Architecture
from fastat.models.layers import FourStages, conv, global_pool, projection


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        inner = outputs // 4
        self.conv1, self.bn1 = conv(inputs, inner, 1), nn.BatchNorm2d(inner)
        self.conv2, self.bn2 = conv(inner, inner, 3, stride), nn.BatchNorm2d(inner)
        self.conv3, self.bn3 = conv(inner, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample = projection(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        out = self.bn1(self.conv1(x)).relu_()
        out = self.bn2(self.conv2(out)).relu_()
        return self.bn3(self.conv3(out)).add_(self.downsample(x)).relu_()


class ResNet50(FourStages):
    """ResNet-50: torchvision's for images above 64 pixels, else with a 3×3 stem and no max-pool."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        large = min(arch.shape[1:]) > 64
        self.conv1 = conv(arch.shape[0], arch.width, 7, 2) if large else conv(arch.shape[0], arch.width, 3)
        self.bn1 = nn.BatchNorm2d(arch.width)
        self.maxpool = nn.MaxPool2d(3, 2, padding=1) if large else nn.Identity()
        self.add_stages(Bottleneck, arch.width, 4 * arch.width, (3, 4, 6, 3))
        self.fc = nn.Linear(32 * arch.width, arch.classes)
        for module in self.modules() if large else ():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(global_pool(self.stages(self.maxpool(self.bn1(self.conv1(x)).relu_()))))
