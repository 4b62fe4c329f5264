"""What a run is really running on, as its workers find it."""

import logging
from collections.abc import Mapping
from typing import Any

from textnets.kernels.devices import device_name
from textnets.training.path_choice import PathChoice
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)

FACTS = ("workers", "nodes", "device", "precision", "kernel_path")


def describe_hardware(group: WorkerGroup, path: PathChoice) -> dict[str, Any]:
    nodes, devices, paths = zip(
        *group.from_each((group.node, device_name(group.device), path)), strict=True
    )
    return {
        "workers": group.size,
        "nodes": len(set(nodes)),
        "device": " + ".join(dict.fromkeys(devices)),
        "precision": str(group.dtype).removeprefix("torch."),
        "kernel_path": " + ".join(dict.fromkeys(path.name for path in paths)),
        "rejected_paths": {name: why for path in paths for name, why in path.rejected.items()},
    }


def announce_hardware(subject: str, hardware: Mapping[str, Any]) -> None:
    facts = ", ".join(f"{name.replace('_', ' ')}: {hardware[name]}" for name in FACTS)
    logger.info("%s runs on %s.", subject, facts)
    for path, reason in hardware["rejected_paths"].items():
        logger.warning("Not using the kernel path %r: %s", path, reason)
