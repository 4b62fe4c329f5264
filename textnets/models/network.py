"""What the training loop needs of every network."""

import torch
from torch import Tensor, nn

INFERENCE_ROWS = 64


class Network(nn.Module):
    path: str | None = None  # one of `paths`, the reference's, or None for the default

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Summed over the batch."""
        raise NotImplementedError

    def parameter_groups(self, batch_size: int) -> list[dict[str, object]]:
        return [{"params": list(self.parameters())}]

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon trains."""
        return []

    def rates_beside_muon(self) -> dict[Tensor, float]:
        """The other weights, each with its rate as a multiple of Muon's."""
        own = set(self.hidden_matrices())
        return {x: 1.0 for x in self.parameters() if x not in own}

    def paths(self, device: torch.device) -> list[str]:
        """The names of the ways to compute a training step there, the default first."""
        return ["stock PyTorch"]

    def use_path(self, path: str) -> None:
        self.path = path

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
