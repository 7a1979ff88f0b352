"""Devices, precision and process-wide numerical switches."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Literal

import torch

from fastat.errors import FastatError, known

Precision = Literal["fp32", "bf16", "fp16"]
DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # glibc's mallopt parameters


def choose_device(wanted: str, index: int | None = None) -> torch.device:
    """`auto` takes a GPU if there is one; `cuda` insists on it. `index` defaults to the current GPU."""
    wanted = known("device", wanted, ("auto", "cpu", "cuda"))
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise FastatError(f"a GPU was asked for, but PyTorch finds none on {platform.node()}")
    if index is not None and index >= torch.cuda.device_count():
        raise FastatError(f"local rank {index} has no GPU: PyTorch finds {torch.cuda.device_count()}")
    return torch.device("cuda", torch.cuda.current_device() if index is None else index)


def fastest_precision(device: torch.device) -> Precision:
    """Reduced precision only where the hardware computes in it; emulation is slower than fp32."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bf16" if major >= 8 else "fp16" if major == 7 else "fp32"
    features = torch.cpu.get_capabilities()
    return "bf16" if features.get("avx512_bf16") or features.get("amx_bf16") else "fp32"


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{torch.cpu.get_capabilities()['cpu_name']}, {threads} thread{'s' * (threads > 1)}"


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def reseed(device: torch.device, seed: int) -> None:
    """Seed the default generator of `device` alone: cheap enough to do at every step."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(seed)


@contextmanager
def own_randomness(device: torch.device) -> Iterator[None]:
    """Leave the caller's generators as they were. AutoAttack reseeds every GPU's, even for a model on the CPU."""
    uses_cuda = device.type == "cuda" or torch.cuda.is_initialized()
    with torch.random.fork_rng(range(torch.cuda.device_count()) if uses_cuda else []):
        yield


@contextmanager
def true_fp32(device: torch.device, *, tune: bool = False) -> Iterator[None]:
    """Keep fp32 work in fp32: by default, GPUs round convolutions to TF32's 10 bits.

    `tune` lets cuDNN time its algorithms, which pays only where batches keep their shape.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    switches = cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul
    with ExitStack() as undo:
        for owner, name in (cudnn, "benchmark"), *((switch, "fp32_precision") for switch in switches):
            undo.callback(setattr, owner, name, getattr(owner, name))
        # Reading one of torch's two older switches raises if it disagrees with the newer ones, so they change too,
        # unless the caller has left them unreadable already.
        with suppress(RuntimeError):
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for switch in switches:
            switch.fp32_precision = "ieee"
        cudnn.benchmark = tune
        with torch.autocast(device.type, enabled=False):
            yield


@contextmanager
def reused_memory() -> Iterator[None]:
    """Have glibc keep freed blocks. Otherwise it returns each large tensor, and the kernel zeroes it anew."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:  # back to the values at which glibc's own tuning ends
        libc.mallopt(_M_MMAP_MAX, 65536)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        libc.malloc_trim(0)
