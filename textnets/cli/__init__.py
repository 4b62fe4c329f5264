"""The command line: it offers each command, and names the function that prints its result."""

import errno
import io
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from textnets import __version__
from textnets.cli import show, show_findings, show_trace
from textnets.cli.adapting import add_command
from textnets.commands import data, managing, training, using
from textnets.errors import RunError, UserError, redact
from textnets.process_settings import keep_freed_memory

app = typer.Typer(
    name="textnets",
    help="Train, sweep, register and probe text models on Ray. Start with: textnets demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
models = typer.Typer(
    help="List, promote, export, import and register models.", no_args_is_help=True
)
storage = typer.Typer(help="See and free the disk space of runs and caches.", no_args_is_help=True)
app.add_typer(models, name="models")
app.add_typer(storage, name="storage")

add_command(app, data.download, show.downloaded)
add_command(app, data.inspect, show.inspected)
add_command(app, data.prepare, show.prepared)
add_command(app, training.demo, show_findings.staged)
add_command(app, training.train, show.trained)
add_command(app, training.tune, show.trained)
add_command(app, training.pipeline, show_findings.staged)
add_command(app, training.reproduce, show.reproduced)
add_command(app, managing.bench, show.benchmarked)
add_command(app, managing.doctor, show.examined)
add_command(app, using.evaluate, show.evaluated)
add_command(app, using.predict, show.predicted)
add_command(app, using.probe, show_findings.probed)
add_command(app, using.trace, show_trace.traced)
add_command(app, using.themes, show_findings.themed)
add_command(app, using.generate, show.generated)
add_command(app, using.embed, show.written)
add_command(app, managing.ui, show.served)
add_command(models, managing.list_models, show.listed, "list")
add_command(models, managing.promote, show.promoted)
add_command(models, managing.export, show.written)
add_command(models, managing.import_openai, show.trained)
add_command(models, managing.register, show.trained)
add_command(storage, managing.usage, show.measured)
add_command(storage, managing.prune, show.pruned)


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
