"""Products of many inputs with one weight, as a recurrence needs at each step."""

import torch
from torch import Tensor


class Product:
    """`weight` is (in, out), and each input has about `rows` rows."""

    def __init__(self, weight: Tensor, rows: int) -> None:
        self.weight = weight.contiguous()  # A copy, once, makes each product faster.

    def into(self, out: Tensor, x: Tensor) -> Tensor:
        return torch.mm(x, self.weight, out=out)

    def added_to(self, out: Tensor, x: Tensor) -> Tensor:
        return out.addmm_(x, self.weight)


class PackedProduct(Product):
    """oneDNN lays the weight out for the processor once, where `torch.mm` would at every step.

    torch has no public name for these two operators, which its own compiler uses.
    """

    def __init__(self, weight: Tensor, rows: int) -> None:
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().T.contiguous(), rows)

    def of(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, None, "none", [], "")

    def into(self, out: Tensor, x: Tensor) -> Tensor:
        return out.copy_(self.of(x))

    def added_to(self, out: Tensor, x: Tensor) -> Tensor:
        return out.add_(self.of(x))


def can_pack(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    is_bf16 = dtype == torch.bfloat16
    return torch.ops.mkldnn._is_mkldnn_bf16_supported() if is_bf16 else dtype == torch.float32
