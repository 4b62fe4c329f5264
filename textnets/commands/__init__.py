"""Each command, declared once for the terminal and for Python. It returns what `--json` prints.

A command imports its work only when it runs, which keeps `--help` quick.
"""

from textnets.commands.data import prepare
from textnets.commands.training import train, tune
from textnets.commands.using import embed, evaluate, load, predict, probe, themes

__all__ = ["embed", "evaluate", "load", "predict", "prepare", "probe", "themes", "train", "tune"]
