"""Commands that get and read data."""

from typing import TYPE_CHECKING, Annotated, Any

from textnets.commands.declaring import INPUTS, OutFolder, Overwrite, command
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.options import Argument
from textnets.records import Json, to_json

if TYPE_CHECKING:
    from textnets.corpus.inputs import Paths


@command("download amazon:Musical_Instruments --out data")
def download(
    name: Annotated[str, Argument("amazon, amazon:CATEGORY, stackoverflow, reuters or sst2.")],
    out: OutFolder,
) -> Json:
    """Fetch a public corpus from its publisher."""
    from textnets.io.download import download
    from textnets.io.storage import Location

    folder = Location.of(out)
    return {"out": str(folder), "files": list(map(str, download(name, folder)))}


@command("inspect reviews.csv --label-column stars")
def inspect(
    targets: Annotated["Paths", Argument("Files, a corpus or a model.", list[str])],
    *,
    options: ReadOptions,
) -> Json:
    """Show how files are read, or what a corpus or model holds."""
    from textnets.stages.inspect import inspect

    return inspect(targets, options)


@command("prepare data/reviews_*.json.gz --out corpus")
def prepare(
    inputs: Annotated[Any, INPUTS],
    out: OutFolder,
    *,
    splitting: Splitting,
    overwrite: Overwrite = False,
    options: ReadOptions,
) -> Json:
    """Split and shuffle files into a corpus.

    `inputs`, `validation` and `test` may also be pandas, Polars or Arrow tables.
    """
    from textnets.io.storage import Location
    from textnets.stages.prepare import CorpusSummary, prepare

    return to_json(
        CorpusSummary.of(prepare(inputs, Location.of(out), options, splitting, overwrite))
    )
