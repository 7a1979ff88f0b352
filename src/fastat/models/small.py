"""A small network for demos and tests."""

from torch import nn

from fastat.formats.weights import Architecture
from fastat.models.layers import conv


def small_cnn(arch: Architecture) -> nn.Module:
    """Three convolutions and a linear head: trains on the digits in seconds."""
    widths = [arch.shape[0], *(max(arch.width // divisor, 2) for divisor in (4, 2, 1))]
    layers: list[nn.Module] = []
    for inputs, outputs, stride in zip(widths, widths[1:], (1, 2, 2), strict=False):
        layers += [conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], arch.classes))
