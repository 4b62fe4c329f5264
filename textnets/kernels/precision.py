"""Which number formats the kernels compute in."""

import torch
from torch import Tensor


def compute_dtype(x: Tensor) -> torch.dtype:
    """The format for matrix products: autocast's where it is on, or else that of `x`."""
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype


def exact_dtype(dtype: torch.dtype) -> torch.dtype:
    """The format for sums and state, which half precision would round away."""
    return torch.promote_types(dtype, torch.float32)


def mixed_precision(device: torch.device) -> torch.autocast:
    """bf16 on GPUs that have it natively, and float32 elsewhere."""
    native = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.autocast(device.type, torch.bfloat16, enabled=native, cache_enabled=False)
