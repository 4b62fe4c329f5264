"""Builds the C files here for this machine's processor, once in each process."""

import ctypes
import os
import shlex
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

# Not -ffast-math, which hides NaN and changes how the whole process rounds.
FLAGS = "-O2", "-march=native", "-fno-trapping-math", "-fopenmp", "-shared", "-fPIC"


@cache
def library() -> ctypes.CDLL:
    compiler = shlex.split(os.environ.get("CC") or "gcc")
    sources = sorted(Path(__file__).parent.glob("*.c"))
    with TemporaryDirectory() as folder:
        built = Path(folder, "kernels.so")
        command = [*compiler, *FLAGS, *map(str, sources), "-o", str(built)]
        subprocess.run(command, check=True, capture_output=True, errors="replace")
        return ctypes.CDLL(str(built))


@cache
def why_not_compiled() -> str | None:
    try:
        library()
    except subprocess.CalledProcessError as error:
        return error.stderr.strip().partition("\n")[0] or str(error)
    except OSError as error:
        return str(error)
    return None


def address(x: Tensor) -> ctypes.c_void_p:
    assert x.dtype == torch.float32 and x.is_cpu and x.is_contiguous()
    return ctypes.c_void_p(x.data_ptr())


def call(function: str, *arguments: object) -> None:
    getattr(library(), function)(torch.get_num_threads(), *arguments)
