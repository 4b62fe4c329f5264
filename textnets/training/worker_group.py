"""The workers that train one model together. Alone, every method is a no-op."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textnets.kernels.precision import mixed_precision, training_dtype
from textnets.kernels.window import INT16


class WorkerGroup:
    def __init__(
        self, device: torch.device, dtype: torch.dtype | None = None, node: str = ""
    ) -> None:
        """All workers must call this together. `node` names the machine that this one is on."""
        self.device, self.dtype = device, dtype or training_dtype(device)
        self.implementation: str | None = None  # of the network on a CPU, if one has been chosen
        self.rank = dist.get_rank() if dist.is_initialized() else 0
        self.size = dist.get_world_size() if dist.is_initialized() else 1
        self._members = self._neighbours = None  # Torch takes None for all the workers.
        names = self.from_each(node)
        ranks = [[at for at, own in enumerate(names) if own == x] for x in dict.fromkeys(names)]
        self.nodes = len(ranks)
        if self.nodes > 1:
            self._neighbours = dist.new_subgroups_by_enumeration(ranks)[0]

    def _with(self, **changes: object) -> "WorkerGroup":
        vars(changed := copy.copy(self)).update(changes)
        return changed

    def computing(self, dtype: torch.dtype, implementation: str | None = None) -> "WorkerGroup":
        """Returns the same workers with another precision."""
        return self._with(dtype=dtype, implementation=implementation)

    @property
    def precision(self) -> str:
        """Returns the format of the products. For int16, the tensors are in float32."""
        return "int16" if self.implementation == INT16 else str(self.dtype).removeprefix("torch.")

    def within_node(self) -> "WorkerGroup":
        """Returns the workers that are on this worker's node."""
        if self.nodes == 1:
            return self
        own = self._neighbours
        rank, size = dist.get_rank(own), dist.get_world_size(own)
        return self._with(_members=own, rank=rank, size=size, nodes=1)

    def alone(self) -> "WorkerGroup":
        return self._with(rank=0, size=1, nodes=1)

    def autocast(self) -> torch.autocast:
        return mixed_precision(self.device, self.dtype)

    def send(self, tensor: Tensor) -> Tensor:
        """Moves a tensor to the device, without waiting for the work that is queued there."""
        staged = tensor.pin_memory() if self.device.type == "cuda" else tensor
        return staged.to(self.device, non_blocking=True)

    def share(self, count: int) -> slice:
        """Returns this worker's part of `count` things."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, x: Tensor) -> Tensor:
        total = x.to(self.device, copy=True)
        if self.size > 1:
            dist.all_reduce(total, group=self._members)
        return total

    def start_sum(self, x: Tensor) -> Callable[[], Tensor]:
        """Adds up in the background. Returns a function that waits for the sum."""
        total = x.to(self.device, copy=True)
        work = dist.all_reduce(total, group=self._members, async_op=True) if self.size > 1 else None

        def finished() -> Tensor:
            if work:
                work.wait()
            return total

        return finished

    def join(self, part: Tensor, count: int) -> Tensor:
        """Puts every worker's share of `count` rows back together."""
        whole = part.new_zeros(count, *part.shape[1:])
        whole[self.share(count)] = part
        return self.sum(whole).cpu()

    def from_first(self, value: Any) -> Any:
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, group=self._members, group_src=0)
        return box[0]

    def from_each(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self._members)
        return values

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor.detach(), group=self._members, group_src=0)

    def parallel(self, model: nn.Module) -> nn.Module:
        if self.size == 1:
            return model
        return DistributedDataParallel(
            model,
            process_group=self._members,
            broadcast_buffers=False,
            gradient_as_bucket_view=True,
            # This stops DDP from rearranging its buckets after the first step. With three workers
            # or more, that reorders sums, and a resumed run would differ in its last bits.
            find_unused_parameters=self.size > 2 and self.device.type == "cpu",
        )
