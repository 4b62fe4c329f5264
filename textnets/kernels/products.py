"""The kernels' thin matrix products, in portable torch."""

import torch
from torch import Tensor

matmul = torch.matmul


class Weight:
    """A matrix that multiplies every step of a sequence."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix.contiguous()  # a copy, once, makes each step's product faster

    def multiply(self, x: Tensor, out: Tensor, add: bool = False) -> Tensor:
        return out.addmm_(x, self.matrix) if add else torch.mm(x, self.matrix, out=out)
