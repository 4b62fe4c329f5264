"""Commands that use a trained model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from textnets.commands.declaring import (
    INPUTS,
    MODEL,
    OPTIONAL_INPUTS,
    OutFolder,
    Overwrite,
    Seed,
    command,
)
from textnets.errors import UserError
from textnets.io.readers.options import ReadOptions
from textnets.options import Argument, Option, column_option, seed_option
from textnets.records import Json, to_json

if TYPE_CHECKING:
    from textnets.bundle import Model
    from textnets.corpus.inputs import Paths
    from textnets.io.storage import PathLike

Site = Annotated[str | None, Option("Which units. `textnets inspect MODEL` lists the sites.")]


def load(model: "PathLike") -> "Model":
    """Opens NAME (its champion), NAME@alias, NAME/3, a models:/ URI, an exported folder, or a
    Hugging Face model as hf:ORG/NAME or hf:FOLDER. A folder needs neither Ray nor MLflow.
    """
    from textnets.registry.opening import open_model

    return replace(open_model(model), registered=None)


@command("evaluate topics --data corpus --out evaluation")
def evaluate(
    model: Annotated["PathLike | Model | Sequence[PathLike | Model]", MODEL],
    data: Annotated[Any, Option("A corpus, or a labelled file. Repeatable for files.", list[str])],
    split: Annotated[
        str, Option("A corpus's rows to score.", Literal["test", "validation", "train", "all"])
    ] = "test",
    out: Annotated["PathLike | None", Option("A folder for the page and the scores.", str)] = None,
    overwrite: Overwrite = False,
    *,
    second: Annotated[
        "PathLike | Model | None", Argument("Another model, to compare with it.", str)
    ] = None,
    options: ReadOptions,
) -> Json:
    """Score a model on labelled text, or compare two.

    `data` may also be a table. Rows whose text the model has learned from are left out, unless
    `split` is "train". With a list of two models, the result's `second` has the other's scores and
    `comparison` the difference.
    """
    from textnets.io.storage import Location
    from textnets.stages.evaluate import evaluate

    models: list[Any] = list(model) if isinstance(model, list | tuple) else [model]
    models += [second] if second else []
    folder = Location.of(out) if out else None
    return to_json(evaluate(models, data, split, options, folder, overwrite))


@command('predict topics --text "The strings keep their tune."')
def predict(
    model: Annotated["PathLike | Model", MODEL],
    inputs: Annotated[Any, OPTIONAL_INPUTS] = None,
    texts: Annotated[Any, Option("One text. Repeatable.", list[str], "--text")] = (),
    out: Annotated["PathLike | None", Option("A .csv, .jsonl or .parquet file.", str)] = None,
    top_k: Annotated[int, Option("How many labels to give for each text.", min=1)] = 1,
    overwrite: Overwrite = False,
    *,
    min_score: Annotated[
        float, Option("Give no label whose score is below this.", min=0, max=1)
    ] = 0,
    explain: Annotated[bool, Option("Add the words that moved each decision.")] = False,
    options: ReadOptions,
) -> Json:
    """Label texts, or every row of files. Registered themes give each text its themes.

    `inputs` may also be a table. The rows keep their columns, and go to the file `out` or else to
    the result's `predictions`.
    """
    from textnets.stages.annotate import predict

    answering = {"top_k": top_k, "min_score": min_score, "explain": explain}
    return predict(model, inputs, texts, out, overwrite, options, answering)


@command("embed lm reviews.csv --out units.parquet")
def embed(
    model: Annotated["PathLike | Model", MODEL],
    inputs: Annotated[Any, INPUTS] = None,
    out: Annotated[
        "PathLike | None", Option("A .parquet file; .jsonl and .csv work too.", str, required=True)
    ] = None,
    site: Site = None,
    overwrite: Overwrite = False,
    *,
    texts: Any = (),
    options: ReadOptions,
) -> Json:
    """Write a model's units for every row of files.

    `inputs` may also be a table. Each row, and each of `texts`, gets an `embedding`. The rows go
    to the file `out`, or else to the result's `embeddings`.
    """
    from textnets.stages.annotate import embed

    return embed(model, inputs, texts, out, overwrite, options, site)


@command("probe lm --data corpus --concept sentiment --out report")
def probe(
    model: Annotated["PathLike", MODEL],
    data: Annotated[
        "Paths", Option("A corpus, or a labelled or .conllu file. Repeatable for files.", list[str])
    ],
    out: OutFolder,
    *,
    concepts: Annotated[
        str | Iterable[str],
        Option("sentiment, label, pos or regex:PATTERN. Repeatable.", list[str], "--concept"),
    ] = (),
    site: Site = None,
    max_documents: Annotated[int, Option("The most documents to sample.", min=20)] = 10_000,
    seed: Seed = 0,
    register: Annotated[
        str | None, Option("Register model and probe as a classifier.", metavar="NAME")
    ] = None,
    overwrite: Overwrite = False,
    options: ReadOptions,
) -> Json:
    """Find the units that carry a concept. Without one, write an atlas of all units.

    It writes probe.json and report.html, and for an atlas also atlas.json. Without `site`,
    validation chooses the units.
    """
    from textnets.corpus.inputs import as_paths
    from textnets.io.storage import Location
    from textnets.probing.concepts import concepts_named
    from textnets.stages.probe import ProbeRequest, probe

    request = ProbeRequest(
        model, as_paths(data), Location.of(out), concepts_named(concepts), site, max_documents, seed
    )
    return to_json(probe(replace(request, register=register, overwrite=overwrite, options=options)))


@command("themes hf:sentence-transformers/all-MiniLM-L6-v2 --data a.csv --out themes")
def themes(
    model: Annotated[
        "PathLike | None",
        Argument("A sentence encoder, registered themes, or any model with units.", str),
    ] = None,
    data: Annotated[
        "Paths | None",
        Option("A corpus, or a file. Repeatable for files.", list[str], required=True),
    ] = None,
    out: Annotated["PathLike | None", Option("The folder to write.", str, required=True)] = None,
    *,
    by: Annotated[
        str | None, Option("What themes go with. Default: rating.", Literal["rating", "label"])
    ] = None,
    name: Annotated[
        str | None, Option("The name to register the themes under. Default: themes.")
    ] = None,
    max_documents: Annotated[int, Option("The most texts to find themes in.", min=100)] = 100_000,
    seed: Annotated[int | None, seed_option()] = None,
    segment_column: Annotated[
        str | int | None, column_option("Give each theme's share for each value of this column.")
    ] = None,
    edit: Annotated[
        "PathLike | None",
        Option("An edited themes.yaml, to test and register.", str, metavar="FILE"),
    ] = None,
    overwrite: Overwrite = False,
    options: ReadOptions,
) -> Json:
    """Find what in the texts goes with the rating or with each class, and by how much.

    It registers the themes, and writes report.html, themes.json, themes.csv and themes.yaml.
    `model` may be None. If it is registered themes, those are tested on the texts.
    """
    from textnets.corpus.inputs import as_paths
    from textnets.io.storage import Location
    from textnets.stages.themes import ThemesRequest, themes

    if data is None or out is None:
        raise UserError("Themes need texts and a folder to write. Give `data` and `out`.")
    request = ThemesRequest(
        model=model,
        data=as_paths(data),
        out=Location.of(out),
        by=by,
        name=name,
        max_documents=max_documents,
        seed=seed,
        segment_column=segment_column,
        edit=Location.of(edit) if edit else None,
        overwrite=overwrite,
        options=options,
    )
    return to_json(themes(request))


@dataclass(frozen=True)
class Sampling:
    prompt: Annotated[str, Option("The text to continue.")] = ""
    clamps: Annotated[
        Sequence[str],
        Option("UNIT=VALUE, or a probed CONCEPT=CLASS. Repeatable.", list[str], "--clamp"),
    ] = ()
    length: Annotated[int, Option("Bytes to sample.", min=1)] = 400
    temperature: Annotated[float, Option("0 always takes the likeliest byte.", min=0)] = 0.8
    seed: Seed = 0
    site: Site = None
    steer: Annotated[str | None, Option("Write towards this class.", metavar="CONCEPT=CLASS")] = (
        None
    )
    data: Annotated[
        "Sequence[PathLike]",
        Option("Labelled texts for --steer, if no probe has studied it.", list[str]),
    ] = ()
    strength: Annotated[
        float | None, Option("Of --steer, as a share of a state's length. Default: chosen.")
    ] = None
    samples: Annotated[int, Option("How many texts to write.", min=1, max=4096)] = 1


@command('generate lm --prompt "This guitar" --steer sentiment=positive')
def generate(
    model: Annotated["PathLike", MODEL], *, sampling: Sampling, options: ReadOptions
) -> Json:
    """Sample text from a language model."""
    from textnets.stages.generate import generate

    return generate(model, options, **vars(sampling))


@command('trace lm --concept sentiment --text "It looked great, but it broke in a week."')
def trace(
    model: Annotated["PathLike", MODEL],
    inputs: Annotated[Any, OPTIONAL_INPUTS] = None,
    texts: Annotated[Any, Option("One text. Repeatable.", list[str], "--text")] = (),
    *,
    concept: Annotated[str | None, Option("One that was probed for, or taught.")] = None,
    unit: Annotated[int | None, Option("A unit's number, in place of a concept.")] = None,
    site: Site = None,
    max_documents: Annotated[int, Option("The most texts to read from files.", min=1)] = 50,
    out: Annotated["PathLike | None", Option("An .html page to write.", str)] = None,
    overwrite: Overwrite = False,
    options: ReadOptions,
) -> Json:
    """Colour texts by a unit's value as the model reads them."""
    from textnets.registry.opening import open_model
    from textnets.stages.trace import trace_command

    opened, which = open_model(model), (concept, unit, site)
    return trace_command(
        opened, inputs or None, texts, which, max_documents, out, overwrite, options
    )
