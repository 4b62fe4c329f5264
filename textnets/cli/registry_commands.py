"""The `models` commands."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from textnets.cli import show
from textnets.cli.options import Model, Name, OutFolder, Overwrite, Result, command

app = typer.Typer(help="List, promote, export, import and register models.", no_args_is_help=True)


@command(app, show.listed, "list")
def list_models(name: Annotated[str | None, Argument(help="Only this model.")] = None) -> Result:
    """List versions with their aliases, scores and found units.

    \b
    Example: textnets models list
    """
    from textnets.api.models import list_models

    return list_models(name)


@command(app, show.promoted)
def promote(
    model: Annotated[str, Argument(help="NAME/3, or NAME with --rollback.")],
    alias: Annotated[str, Option(help="The alias to move.")] = "champion",
    rollback: Annotated[bool, Option("--rollback", help="Undo the alias's last move.")] = False,
) -> Result:
    """Move an alias to a version.

    \b
    Example: textnets models promote topics/3
    """
    from textnets.api.models import promote

    return promote(model, alias, rollback)


@command(app, show.written)
def export(
    model: Model,
    out: OutFolder,
    overwrite: Overwrite = False,
    format: Annotated[
        Literal["textnets", "saelens"], Option(help="saelens is for a dictionary.")
    ] = "textnets",
) -> Result:
    """Write a model as a folder that opens without Ray or MLflow.

    \b
    Example: textnets models export topics --out topics-model
    """
    from textnets.api.export import export

    return export(model, out, overwrite, format)


@command(app, show.trained)
def import_openai(
    folder: Annotated[str, Argument(help="The folder with 0.npy to 14.npy.")],
    name: Name = "openai-mlstm",
) -> Result:
    """Register the weights that Radford et al. 2017 released.

    \b
    Example: textnets models import-openai generating-reviews-discovering-sentiment/model
    """
    from textnets.api.models import import_openai

    return import_openai(folder, name)


@command(app, show.trained)
def register(
    folder: Annotated[str, Argument(help="A model's folder, or a run's or sweep's.")],
    name: Annotated[str | None, Option(help="For a model's folder. Default: its name.")] = None,
) -> Result:
    """Register a saved model, or the best checkpoint of a run that could not reach MLflow.

    \b
    Example: textnets models register s3://bucket/textnets/runs/lm/20260101-120000-000000-ab12
    """
    from textnets.api.models import register

    return register(folder, name)
