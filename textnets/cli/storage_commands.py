"""The `storage` commands."""

from typing import Annotated

import typer
from typer import Option

from textnets.cli import show
from textnets.cli.options import Result, Storage, command

app = typer.Typer(help="See and free the disk space of runs and caches.", no_args_is_help=True)


@command(app, show.measured)
def usage(storage: Storage = None) -> Result:
    """Show what runs, cached features and activations take.

    \b
    Example: textnets storage usage
    """
    from textnets.api.storage import usage

    return usage(storage)


@command(app, show.pruned)
def prune(
    storage: Storage = None,
    finished: Annotated[
        bool,
        Option("--finished", help="Also each name's latest run, if its model is registered."),
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Delete what is listed.")] = False,
) -> Result:
    """List what no registered model and no run that can be resumed needs.

    \b
    Example: textnets storage prune --yes
    """
    from textnets.api.storage import prune

    return prune(storage, finished, yes)
