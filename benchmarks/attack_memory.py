"""What an evaluation adds to the peak memory of a process that holds the images, for few images and for many.

Usage: python benchmarks/attack_memory.py
"""

import multiprocessing
import resource
import warnings

import torch
from timing import random_images
from torch import nn

import fastat

ATTACKS = ["pgd-2", "apgd-ce:steps=2", "fab:steps=1,targets=1", "square:queries=2"]


def added_megabytes(count: int) -> float:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(1800, 10))
    images, labels = random_images(count)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    fastat.evaluate(model, images, labels, eps=1e-5, attacks=ATTACKS)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


if __name__ == "__main__":
    for count in 1_000, 10_000, 100_000:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            print(f"{count:>7,} images: {fresh.apply(added_megabytes, (count,)):.0f} MB")
