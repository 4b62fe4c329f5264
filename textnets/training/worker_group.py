"""The workers that train one model together. Alone, every method is a no-op."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textnets.kernels.precision import cpu_gains_from_bf16, mixed_precision, training_dtype
from textnets.models.kinds import Kind


class WorkerGroup:
    def __init__(
        self, device: torch.device, dtype: torch.dtype | None = None, node: str = ""
    ) -> None:
        self.node = node
        self.device, self.dtype = device, dtype or training_dtype(device)
        self.rank = dist.get_rank() if dist.is_initialized() else 0
        self.size = dist.get_world_size() if dist.is_initialized() else 1

    def in_precision(self, precision: str, kind: Kind) -> "WorkerGroup":
        """The same workers. "auto" follows their devices' features, so that seeded runs repeat."""
        dtypes = {"auto": self.dtype, "float32": torch.float32, "bf16": torch.bfloat16}
        on_cpus = precision == "auto" and self.device.type == "cpu"
        if on_cpus and kind.bf16_on_cpu and all(self.from_each(cpu_gains_from_bf16())):
            precision = "bf16"
        return WorkerGroup(self.device, dtypes[precision], self.node)

    def autocast(self) -> torch.autocast:
        return mixed_precision(self.device, self.dtype)

    def send(self, tensor: Tensor) -> Tensor:
        """To the device, without waiting for the work that is queued there."""
        staged = tensor.pin_memory() if self.device.type == "cuda" else tensor
        return staged.to(self.device, non_blocking=True)

    def share(self, count: int) -> slice:
        """This worker's part of `count` things."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, x: Tensor) -> Tensor:
        total = x.to(self.device, copy=True)
        if self.size > 1:
            dist.all_reduce(total)
        return total

    def join(self, part: Tensor, count: int) -> Tensor:
        """Every worker's share of `count` rows, put back together."""
        whole = part.new_zeros(count, *part.shape[1:])
        whole[self.share(count)] = part
        return self.sum(whole).cpu()

    def from_first(self, value: Any) -> Any:
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, src=0)
        return box[0]

    def from_each(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def copy_buffers_from_first(self, model: nn.Module) -> None:
        if self.size > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, src=0)

    def parallel(self, model: nn.Module) -> nn.Module:
        if self.size == 1:
            return model
        return DistributedDataParallel(
            model,
            broadcast_buffers=False,
            gradient_as_bucket_view=True,
            # This stops DDP from rearranging its buckets after the first step. With three workers
            # or more, that reorders sums, and a resumed run would differ in its last bits.
            find_unused_parameters=self.size > 2 and self.device.type == "cpu",
        )
