"""What a run is really running on, as its workers find it."""

import logging
from dataclasses import dataclass

from textnets.kernels.devices import device_name
from textnets.training.implementation_choice import ImplementationChoice
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    workers: int
    nodes: int
    device: str
    precision: str
    kernel_path: str  # the implementation, under the name that users see
    rejected_implementations: dict[str, str]  # each with the reason

    @classmethod
    def of(cls, group: WorkerGroup, choice: ImplementationChoice) -> "Hardware":
        own = group.node, device_name(group.device), choice
        nodes, devices, choices = zip(*group.from_each(own), strict=True)
        return cls(
            workers=group.size,
            nodes=len(set(nodes)),
            device=" + ".join(dict.fromkeys(devices)),
            precision=str(group.dtype).removeprefix("torch."),
            kernel_path=" + ".join(dict.fromkeys(c.name for c in choices)),
            rejected_implementations={
                name: why for c in choices for name, why in c.rejected.items()
            },
        )

    @property
    def tags(self) -> dict[str, str]:
        names = ("workers", "nodes", "device", "precision", "kernel_path")
        return {name: str(getattr(self, name)) for name in names}

    def announce(self, subject: str) -> None:
        facts = ", ".join(f"{name.replace('_', ' ')}: {x}" for name, x in self.tags.items())
        logger.info("%s runs on %s.", subject, facts)
        for name, reason in self.rejected_implementations.items():
            logger.warning("Not using the implementation %r: %s", name, reason)
