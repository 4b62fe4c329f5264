"""The code that a registered version carries: `served.py`, the models, and all that they import.

It gets a package name of its own. Otherwise it would hide an installed textnets from the program
that loads it, or be hidden by one, and two versions could not run side by side.
"""

import ast
import atexit
import hashlib
import pkgutil
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path

from textnets import models

SERVED = "textnets.registry.served"


def _imported_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.ImportFrom) and node.module:
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from _imported_names(child)


def _file_of(module: str) -> Path | None:
    """Returns None for a name that is no module, such as a class's. It imports no plain module."""
    package, _, name = module.rpartition(".")
    folders = import_module(package).__path__ if package else [Path(models.__file__).parents[2]]
    files = (
        Path(folder, file) for folder in folders for file in (f"{name}.py", f"{name}/__init__.py")
    )
    return next(filter(Path.is_file, files), None)


def needed_files() -> dict[str, bytes]:
    """Returns their contents by their paths in the package. C sources go with their wrappers."""
    kinds = pkgutil.walk_packages(models.__path__, f"{models.__name__}.")
    waiting, files = [SERVED, *(module.name for module in kinds)], {}
    while waiting:
        parts = waiting.pop().split(".")
        for depth in range(1, len(parts) + 1) if parts[0] == "textnets" else ():
            if not (file := _file_of(".".join(parts[:depth]))):
                break
            is_package = file.name == "__init__.py"
            folder = Path(*parts[1 : depth if is_package else depth - 1])
            if str(folder / file.name) not in files:
                for own in (file, *file.parent.glob("*.[ch]")):
                    files[str(folder / own.name)] = own.read_bytes()
                waiting += _imported_names(ast.parse(file.read_bytes()))
            if not is_package:
                break
    return files


@cache
def shipped_package() -> Path:
    """MLflow imports the package while it saves a model, so it stays until the process ends."""
    files = needed_files()
    name = f"textnets_{hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:12]}"
    root = Path(tempfile.mkdtemp(prefix="textnets-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    for path, content in files.items():
        (root / name / path).parent.mkdir(parents=True, exist_ok=True)
        renamed = re.sub(rb"(?m)^( *from )textnets\b", rb"\1" + name.encode(), content)
        (root / name / path).write_bytes(renamed)
    sys.path.append(str(root))
    return root / name
