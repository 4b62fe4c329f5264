"""The command line: parse, call one function, print.

Commands import what they call only when they run, which keeps `--help` quick.
"""

import errno
import io
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from textnets import __version__
from textnets.cli import (
    data_commands,
    model_commands,
    registry_commands,
    storage_commands,
    train_commands,
)
from textnets.errors import RunError, UserError, redact
from textnets.kernels.allocator import keep_freed_memory

app = typer.Typer(
    name="textnets",
    help="Train, sweep, register and probe text models on Ray. Start with: textnets demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (data_commands, train_commands, model_commands):
    app.add_typer(group.app)
app.add_typer(registry_commands.app, name="models")
app.add_typer(storage_commands.app, name="storage")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"textnets {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    # `ray job stop` and most schedulers send SIGTERM, which should end a run as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a text's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="textnets")
    except (UserError, RunError) as error:
        print(f"Error: {redact(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        sys.exit(
            f"Error: the disk is full ({error}). "
            "`textnets storage prune` lists what can be deleted; then run the command again."
        )
