"""Matrix products in the precision that suits the device."""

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


def compute_dtype(x: Tensor) -> torch.dtype:
    """The format for matrix products: autocast's where it is on, or else that of `x`."""
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype


def exact_dtype(dtype: torch.dtype) -> torch.dtype:
    """The format for sums and state, which half precision would round away."""
    return torch.promote_types(dtype, torch.float32)


def training_dtype(device: torch.device) -> torch.dtype:
    """bf16 on GPUs that have it natively, and float32 elsewhere."""
    native = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if native else torch.float32


def cpu_has_bf16() -> bool:
    """Whether it has instructions for products in bf16, and does not merely emulate them."""
    has_them = torch.cpu._is_amx_tile_supported() or torch.cpu._is_avx512_bf16_supported()
    return has_them and can_pack(torch.bfloat16)


def cpu_has_amx() -> bool:
    # Linux lets a process use AMX only once it has asked, as this does.
    return torch.cpu._init_amx() and cpu_has_bf16()


def mixed_precision(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    enabled = dtype != torch.float32
    return torch.autocast(device.type, dtype if enabled else None, enabled, cache_enabled=False)


def relative_error(found: Tensor, expected: Tensor) -> float:
    found, expected = found.detach().double(), expected.detach().to(found.device).double()
    return float((found - expected).norm() / expected.norm().clamp(min=1e-30))
