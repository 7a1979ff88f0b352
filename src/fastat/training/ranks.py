"""The processes of one run, as torchrun starts them. Alone, every call here does nothing."""

import atexit
import os
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor, nn

from fastat.hardware import choose_device
from fastat.methods.toolkit.memory import Memory


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def first(self) -> bool:
        """Whether this is the rank that writes."""
        return self.rank == 0

    def sum(self, tensor: Tensor) -> Tensor:
        """Add up over the ranks, in place. CPU tensors travel by gloo, and do not wait for the GPU."""
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether any rank raised it. All ranks wait here for each other."""
        return self.sum(torch.tensor(flags, dtype=torch.int32)).bool().tolist() if self.count > 1 else list(flags)

    def share_buffers(self, model: nn.Module) -> None:
        """Give every rank the first one's BatchNorm statistics."""
        for buffer in model.buffers() if self.count > 1 else ():
            dist.broadcast(buffer, 0)

    def merge(self, memory: Memory) -> None:
        """Give every rank the rows that the others have written."""
        for rows, written in memory.blocks() if self.count > 1 else ():
            changed = self.sum(written.int()).nonzero()[:, 0]
            content = rows.flatten(1).view(torch.uint8)  # no backend adds up int16, and each row has one author
            content[changed] = self.sum(content[changed] * written[changed, None])
        memory.written.zero_()


def join(device: str) -> Ranks:
    count = int(os.environ.get("WORLD_SIZE", 1))
    if count == 1:
        return Ranks(choose_device(device))
    chosen = choose_device(device, int(os.environ["LOCAL_RANK"]))
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    # The group lasts as long as the process, so that a script can train one run after another.
    if not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return Ranks(chosen, dist.get_rank(), count)
