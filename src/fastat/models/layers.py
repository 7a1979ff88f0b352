"""Parts that the residual networks share."""

from collections.abc import Callable

from torch import Tensor, nn


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)


def projection(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    """The shortcut of a post-activation block: the identity unless the shape changes."""
    if stride == 1 and inputs == outputs:
        return nn.Sequential()
    return nn.Sequential(conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


def stage(block: Callable[[int, int, int], nn.Module], inputs: int, outputs: int, depth: int, stride: int) -> nn.Module:
    """`depth` blocks, of which the first changes width and size."""
    return nn.Sequential(block(inputs, outputs, stride), *(block(outputs, outputs, 1) for _ in range(depth - 1)))


def global_pool(features: Tensor) -> Tensor:
    return nn.functional.adaptive_avg_pool2d(features, 1).flatten(1)


class FourStages(nn.Module):
    """`layer1` to `layer4` of a ResNet: each stage after the first doubles the width and halves the size."""

    def add_stages(
        self, block: Callable[[int, int, int], nn.Module], inputs: int, width: int, depths: tuple[int, int, int, int]
    ) -> None:
        self.layer1 = stage(block, inputs, width, depths[0], 1)
        self.layer2 = stage(block, width, 2 * width, depths[1], 2)
        self.layer3 = stage(block, 2 * width, 4 * width, depths[2], 2)
        self.layer4 = stage(block, 4 * width, 8 * width, depths[3], 2)

    def stages(self, x: Tensor) -> Tensor:
        return self.layer4(self.layer3(self.layer2(self.layer1(x))))
