"""Builds the C files here for this machine's processor, once, and keeps the result."""

import ctypes
import hashlib
import os
import shlex
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from textnets.kernels.precision import cpu_has_amx

# Not -ffast-math, which hides NaN and changes how the whole process rounds.
FLAGS = "-O2", "-march=native", "-fno-trapping-math", "-fopenmp", "-shared", "-fPIC"


def _compiler_output(*arguments: str | Path) -> str:
    command = [*shlex.split(os.environ.get("CC") or "gcc"), *FLAGS, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, errors="replace").stdout


@cache
def library() -> ctypes.CDLL:
    from platformdirs import user_cache_path

    # The macros name the compiler and the processor's features, in case machines share a home.
    macros = sorted(_compiler_output("-dM", "-E", "-x", "c", os.devnull).splitlines())
    files = sorted(Path(__file__).parent.rglob("*.[ch]"))
    recipe = repr([os.environ.get("CC"), FLAGS, macros, *map(Path.read_bytes, files)]).encode()
    built = (
        user_cache_path("textnets", ensure_exists=True)
        / f"{hashlib.sha256(recipe).hexdigest()[:16]}.so"
    )
    if not built.is_file():
        with TemporaryDirectory(dir=built.parent) as folder:
            _compiler_output(
                *(f for f in files if f.suffix == ".c"), "-o", Path(folder, built.name)
            )
            Path(folder, built.name).replace(built)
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


def uses_compiled() -> bool:
    return not why_not_compiled()


def uses_amx() -> bool:
    """The kernels in bf16 need a processor with AMX, and a compiler that knows it."""
    return cpu_has_amx() and not why_not_compiled() and hasattr(library(), "amx_recurrence")


def uses_int16() -> bool:
    """The products in 16-bit integers need a processor with AVX2."""
    return uses_compiled() and hasattr(library(), "multiply_rounded")


def address(x: Tensor, dtype: torch.dtype = torch.float32) -> ctypes.c_void_p:
    assert x.dtype == dtype and x.is_cpu and x.is_contiguous()
    return ctypes.c_void_p(x.data_ptr())


def call(function: str, *arguments: object) -> None:
    getattr(library(), function)(torch.get_num_threads(), *arguments)
