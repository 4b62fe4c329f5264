"""What the training loop needs of every network."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import safetensors.torch
import torch
from torch import Tensor, nn

INFERENCE_ROWS = 64
WEIGHTS = "weights.safetensors"


class Network(nn.Module):
    implementation: str | None = (
        None  # one of `implementations`, the reference's, or None for the default
    )

    requires: tuple[str, ...] = ()  # the packages that it needs beyond those of its kind

    _sites: dict[str, Tensor] | None = None

    @contextmanager
    def recording_sites(self) -> Iterator[dict[str, Tensor]]:
        """Collects what the forward pass gives to `record`, for the terms of the loss."""
        self._sites = {}
        try:
            yield self._sites
        finally:
            self._sites = None

    def record(self, site: str, units: Tensor) -> Tensor:
        if self._sites is not None:
            self._sites[site] = units
        return units

    def files(self) -> dict[str, bytes]:
        weights = {name: x.cpu().contiguous() for name, x in self.state_dict().items()}
        return {WEIGHTS: safetensors.torch.save(weights)}

    def load_files(self, files: Mapping[str, bytes]) -> None:
        self.load_state_dict(safetensors.torch.load(files[WEIGHTS]))

    def start_from(self, parent: "Network", same_labels: bool) -> None:
        """Takes those of the parent's weights that still apply."""
        self.load_state_dict(parent.state_dict())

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

    def implementations(self, device: torch.device) -> list[str]:
        """The names of the ways to compute a training step there, the default first."""
        return ["stock PyTorch"]

    def use_implementation(self, implementation: str) -> None:
        self.implementation = implementation

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
