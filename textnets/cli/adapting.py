"""From a declared command to one of Typer's, which logs on stderr and prints its result."""

import inspect
import json
import logging
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any, Optional

import typer

from textnets.commands.declaring import Command
from textnets.errors import printable
from textnets.options import Argument, Option
from textnets.records import Json


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from textnets.io.progress import console

        warning = record.levelno >= logging.WARNING
        text = f"{'Warning: ' if warning else ''}{printable(record.getMessage())}"
        console.print(
            text, style="yellow" if warning else None, markup=False, highlight=False, soft_wrap=True
        )


def _set_up_logging(verbose: bool) -> None:
    logger = logging.getLogger("textnets")
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    if not verbose:
        warnings.simplefilter("ignore")


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    python_type, (option,) = parameter.annotation.__origin__, parameter.annotation.__metadata__
    typed: Any = option.typed or python_type
    default = None if parameter.default == () else parameter.default
    facts = {name: getattr(option, name) for name in ("help", "metavar", "min", "max")}
    # A plain switch gets no --no-NAME.
    flag = option.flag or (typed is bool and f"--{parameter.name.replace('_', '-')}")
    make = typer.Argument if isinstance(option, Argument) else typer.Option
    typed = Optional[typed] if default is None and not option.required else typed  # noqa: UP045
    return parameter.replace(
        kind=parameter.KEYWORD_ONLY,
        default=parameter.empty if option.required else default,
        annotation=Annotated[typed, make(*filter(None, [flag]), **facts)],
    )


def add_command(
    app: typer.Typer, command: Command, show: Callable[[Json], None], name: str | None = None
) -> None:
    declared = inspect.signature(command).parameters.values()
    offered = [own for own in declared if hasattr(own.annotation, "__metadata__")]
    parsers = {own.name: own.annotation.__metadata__[0].parse for own in offered}

    def run(
        as_json: Annotated[
            bool, Option("Print the result as one JSON object.", flag="--json")
        ] = False,
        verbose: Annotated[bool, Option("Show Ray's and MLflow's own logs.")] = False,
        **arguments: Any,
    ) -> None:
        _set_up_logging(verbose)
        given = {key: value for key, value in arguments.items() if value is not None}
        given |= {key: parse(given[key]) for key in given if (parse := parsers[key])}
        with redirect_stdout(sys.stderr):  # stdout is for the result, whatever a library prints.
            result = command(**given)
        if as_json:
            print(json.dumps(result, indent=1, default=str))
        else:
            show(result)
        if result.get("ok") is False:
            raise typer.Exit(1)

    *common, _ = inspect.signature(run).parameters.values()
    parameters = list(map(_for_typer, [*offered, *common]))
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {own.name: own.annotation for own in parameters}
    summary = str(command.__doc__).partition("\n")[0]
    help = f"{summary}\n\n\b\nExample: textnets {vars(command)['example']}"
    app.command(name or command.__name__.replace("_", "-"), help=help)(run)
