"""Commands that get and read data."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from textnets.cli import show
from textnets.cli.options import (
    DropRepeats,
    Inputs,
    OutFolder,
    Overwrite,
    Result,
    Seed,
    TestAfter,
    TestFile,
    TestFraction,
    ValidationFile,
    command,
)
from textnets.errors import UserError

app = typer.Typer()


@command(app, show.downloaded)
def download(
    name: Annotated[str, Argument(help="amazon, amazon:CATEGORY, stackoverflow, reuters or sst2.")],
    out: OutFolder,
) -> Result:
    """Fetch a public corpus from its publisher.

    \b
    Example: textnets download amazon:Musical_Instruments --out data
    """
    from textnets.io.download import download
    from textnets.io.outputs import Outputs
    from textnets.io.storage import Location

    folder = Location.of(out)
    if not folder.is_local:
        raise UserError(
            "A download can only be resumed on a local disk. Give --out a local folder."
        )
    Outputs.claim(folder, [".download"], overwrite=True)
    return {"out": str(folder), "files": list(map(str, download(name, Path(folder.path))))}


@command(app, show.inspected)
def inspect(
    targets: Annotated[list[str], Argument(help="Files, a corpus or a model.")], **read_options: Any
) -> Result:
    """Show how files are read, or what a corpus or model holds.

    \b
    Example: textnets inspect reviews.csv --label-column stars
    """
    from textnets.api.inspect import inspect

    return inspect(targets, **read_options)


@command(app, show.prepared)
def prepare(
    inputs: Inputs,
    out: OutFolder,
    test_fraction: TestFraction = None,
    seed: Seed = 0,
    validation: ValidationFile = None,
    test: TestFile = None,
    test_after: TestAfter = None,
    drop_repeats: DropRepeats = False,
    overwrite: Overwrite = False,
    **read_options: Any,
) -> Result:
    """Split and shuffle files into a corpus.

    \b
    Example: textnets prepare data/reviews_*.json.gz --out corpus
    """
    from textnets.api.prepare import prepare

    return prepare(
        inputs,
        out,
        test_fraction=test_fraction,
        seed=seed,
        validation=validation,
        test=test,
        test_after=test_after,
        drop_repeats=drop_repeats,
        overwrite=overwrite,
        **read_options,
    )
