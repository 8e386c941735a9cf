"""Matrix products in full precision, whatever `torch.set_float32_matmul_precision` says.

That setting is global, so changing it here would change other threads' results. Where it allows
TF32 or bfloat16, products are computed in float64, which it does not affect.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def precisely(product: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`product(*tensors)`, for a function such as `torch.matmul`."""
    if tensors[0].dtype != torch.float32 or not is_lowered(tensors[0].device):
        return product(*tensors)
    return product(*(it.double() for it in tensors)).float()


def is_lowered(device: torch.device) -> bool:
    """Whether PyTorch may round the inputs of float32 products on this device."""
    backend = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    # PyTorch 2.9 added a setting for each backend. Once one is used, the old getter raises.
    setting = getattr(getattr(backend, "matmul", None), "fp32_precision", None)
    return (setting or torch.get_float32_matmul_precision()) not in ("none", "ieee", "highest")
