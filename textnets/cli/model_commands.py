"""Commands that use a trained model."""

from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from textnets.cli import show, show_findings
from textnets.cli.options import (
    Inputs,
    Model,
    OptionalInputs,
    OutFolder,
    Overwrite,
    Result,
    Seed,
    command,
)

app = typer.Typer()
Site = Annotated[str | None, Option(help="Which units. `textnets inspect MODEL` lists the sites.")]


@command(app, show.evaluated)
def evaluate(
    model: Model,
    data: Annotated[list[str], Option(help="A corpus, or a labelled file. Repeatable for files.")],
    second: Annotated[str | None, Argument(help="Another model, to compare with it.")] = None,
    split: Annotated[
        Literal["test", "validation", "train", "all"], Option(help="A corpus's rows to score.")
    ] = "test",
    out: Annotated[str | None, Option(help="A folder for the page and the scores.")] = None,
    overwrite: Overwrite = False,
    **read_options: Any,
) -> Result:
    """Score a model on labelled text, or compare two.

    \b
    Example: textnets evaluate topics --data corpus --out evaluation
    """
    from textnets.api.evaluate import evaluate

    models = [model, second] if second else model
    return evaluate(models, data, split, out, overwrite, **read_options)


@command(app, show.predicted)
def predict(
    model: Model,
    inputs: OptionalInputs = None,
    texts: Annotated[list[str] | None, Option("--text", help="One text. Repeatable.")] = None,
    out: Annotated[str | None, Option(help="A .csv, .jsonl or .parquet file.")] = None,
    top_k: Annotated[int, Option(min=1, help="How many labels to give for each text.")] = 1,
    min_score: Annotated[
        float, Option(min=0, max=1, help="Give no label whose score is below this.")
    ] = 0,
    explain: Annotated[
        bool, Option("--explain", help="Add the words that moved each decision.")
    ] = False,
    overwrite: Overwrite = False,
    **read_options: Any,
) -> Result:
    """Label texts, or every row of files.

    \b
    Example: textnets predict topics --text "The strings keep their tune."
    """
    from textnets.api.predict import predict

    return predict(
        model,
        inputs or (),
        texts or (),
        out,
        top_k,
        overwrite,
        min_score=min_score,
        explain=explain,
        **read_options,
    )


@command(app, show_findings.probed)
def probe(
    model: Model,
    data: Annotated[
        list[str], Option(help="A corpus, or a labelled or .conllu file. Repeatable for files.")
    ],
    out: OutFolder,
    concepts: Annotated[
        list[str] | None,
        Option("--concept", help="sentiment, label, pos or regex:PATTERN. Repeatable."),
    ] = None,
    site: Site = None,
    max_documents: Annotated[int, Option(min=20, help="The most documents to sample.")] = 10_000,
    seed: Seed = 0,
    register: Annotated[
        str | None, Option(metavar="NAME", help="Register model and probe as a classifier.")
    ] = None,
    overwrite: Overwrite = False,
    **read_options: Any,
) -> Result:
    """Find the units that carry a concept. Without one, write an atlas of all units.

    \b
    Example: textnets probe lm --data corpus --concept sentiment --out report
    """
    from textnets.api.probe import probe

    return probe(
        model,
        data,
        out,
        concepts=concepts or (),
        site=site,
        max_documents=max_documents,
        seed=seed,
        register=register,
        overwrite=overwrite,
        **read_options,
    )


@command(app, show_findings.themed)
def themes(
    model: Annotated[
        str, Argument(help="A dictionary, or any model with units to train one over.")
    ],
    data: Annotated[list[str], Option(help="A corpus, or a file. Repeatable for files.")],
    out: OutFolder,
    by: Annotated[Literal["rating", "label"], Option(help="What themes go with.")] = "rating",
    name: Annotated[str, Option(help="The name for a dictionary that is trained.")] = "themes",
    max_documents: Annotated[int, Option(min=100, help="The most texts to read.")] = 100_000,
    overwrite: Overwrite = False,
    **read_options: Any,
) -> Result:
    """Find what in the texts goes with the rating or with each class, and by how much.

    \b
    Example: textnets themes hf:sentence-transformers/all-MiniLM-L6-v2 --data a.csv --out themes
    """
    from textnets.api.themes import themes

    return themes(
        model,
        data,
        out,
        by=by,
        name=name,
        max_documents=max_documents,
        overwrite=overwrite,
        **read_options,
    )


@command(app, show.generated)
def generate(
    model: Model,
    prompt: Annotated[str, Option(help="The text to continue.")] = "",
    clamps: Annotated[
        list[str] | None,
        Option("--clamp", help="UNIT=VALUE, or a probed CONCEPT=CLASS. Repeatable."),
    ] = None,
    length: Annotated[int, Option(min=1, help="Bytes to sample.")] = 400,
    temperature: Annotated[float, Option(min=0, help="0 always takes the likeliest byte.")] = 0.8,
    seed: Seed = 0,
    site: Site = None,
    steer: Annotated[
        str | None, Option(metavar="CONCEPT=CLASS", help="Write towards this class.")
    ] = None,
    data: Annotated[
        list[str] | None, Option(help="Labelled texts for --steer, if no probe has studied it.")
    ] = None,
    strength: Annotated[
        float | None, Option(help="Of --steer, as a share of a state's length. Default: chosen.")
    ] = None,
    samples: Annotated[int, Option(min=1, max=4096, help="How many texts to write.")] = 1,
    **read_options: Any,
) -> Result:
    """Sample text from a language model.

    \b
    Example: textnets generate lm --prompt "This guitar" --steer sentiment=positive
    """
    from textnets.api.generate import generate

    return generate(
        model,
        prompt,
        clamps or (),
        length,
        temperature,
        seed,
        site,
        steer=steer,
        data=data or (),
        strength=strength,
        samples=samples,
        **read_options,
    )


@command(app, show.written)
def embed(
    model: Model,
    inputs: Inputs,
    out: Annotated[str, Option(help="A .parquet file; .jsonl and .csv work too.")],
    site: Site = None,
    overwrite: Overwrite = False,
    **read_options: Any,
) -> Result:
    """Write a model's units for every row of files.

    \b
    Example: textnets embed lm reviews.csv --out units.parquet
    """
    from textnets.api.predict import embed

    return embed(model, inputs, out, site, overwrite, **read_options)


@command(app, show.served)
def ui(
    port: Annotated[int, Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
) -> Result:
    """Open MLflow's UI on the store in use.

    \b
    Example: textnets ui --port 5001
    """
    from textnets.registry.ui import serve_ui

    return {"address": serve_ui(port)}
