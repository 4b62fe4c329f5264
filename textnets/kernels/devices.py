"""What a GPU needs on this machine, and what is wrong when torch cannot use it."""

import logging
import os
import shutil
import subprocess

import torch

from textnets.errors import UserError

logger = logging.getLogger(__name__)

# The oldest Linux driver for each major version of CUDA, from NVIDIA's release notes.
OLDEST_DRIVERS = {12: 525, 13: 580}


def driver_version() -> str | None:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, errors="replace", timeout=30).split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        return None


def why_no_cuda() -> str | None:
    """The cause and its remedy, or None if torch can use a GPU."""
    if torch.cuda.is_available():
        return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA. Install a CUDA build."
    if (driver := driver_version()) is None:
        return "there is no NVIDIA driver. Install one, and start a container with --gpus all."
    needed = OLDEST_DRIVERS.get(int(torch.version.cuda.split(".")[0]), 0)
    if int(driver.split(".")[0]) < needed:
        return (
            f"the NVIDIA driver {driver} is too old for torch's CUDA {torch.version.cuda}, which "
            f"needs {needed} or later. Upgrade the driver, or install a torch for an older CUDA."
        )
    return (
        f"CUDA {torch.version.cuda} finds no card with driver {driver}. Check CUDA_VISIBLE_DEVICES."
    )


def require_cuda() -> None:
    if reason := why_no_cuda():
        raise UserError(
            f"A GPU is wanted, but torch cannot use one: {reason} To use CPUs instead, "
            "pass --gpus-per-worker 0 or set TEXTNETS_GPUS_PER_WORKER=0."
        )


def c_compiler() -> str | None:
    """The one with which Triton builds a launcher for each kernel, at run time."""
    names = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    return next(filter(None, map(shutil.which, names)), None)


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def local_device(gpus: float | None) -> str:
    """None means a GPU if there is one."""
    if gpus:
        require_cuda()
    elif gpus is None and not torch.cuda.is_available() and driver_version():
        logger.warning("Using the CPU, although this machine has a GPU: %s", why_no_cuda())
    return "cuda" if gpus != 0 and torch.cuda.is_available() else "cpu"
