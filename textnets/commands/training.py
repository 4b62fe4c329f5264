"""Commands that train."""

from typing import TYPE_CHECKING, Annotated

from textnets.commands.declaring import (
    INPUTS,
    NAME,
    OPTIONAL_INPUTS,
    Gpus,
    OutFolder,
    Overwrite,
    RunOptions,
    Settings,
    Storage,
    TrainingOptions,
    command,
)
from textnets.errors import UserError
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.options import Argument, Option
from textnets.records import Json, to_json

if TYPE_CHECKING:
    from collections.abc import Sequence

    from textnets.config.spaces import Space
    from textnets.corpus.inputs import Paths
    from textnets.io.storage import PathLike
    from textnets.runs.record import RunKind
    from textnets.runs.workspace import RunRequest

Data = Annotated["PathLike", Option("A corpus made by `prepare`.", str)]
RECIPE = Argument(
    "A YAML file, or a kind of model, such as char-lstm, char-mlstm, paper-mlstm, "
    "token-densenet, densenet, clstm, naive-bayes or svm.",
    str,
)
SPACE = Argument(
    "A YAML file, or one of char_lstm, sentiment_unit, densenet, token_densenet, dictionary.", str
)


def _request(
    kind: "RunKind", space: "Space", data: "PathLike", name: str, run: RunOptions
) -> "RunRequest":
    from textnets.corpus.inputs import as_paths
    from textnets.corpus.manifest import Corpus
    from textnets.io.progress import seconds_of
    from textnets.io.storage import storage_root
    from textnets.models.provenance import SUPERVISE
    from textnets.runs.workers import WorkerRequest
    from textnets.runs.workspace import RunRequest

    if run.supervise:
        if SUPERVISE not in space.settings().flat():
            raise UserError("--supervise teaches a unit of an LSTM. Drop it, or train char-lstm.")
        space = space.with_values({SUPERVISE: run.supervise})
    return RunRequest(
        kind,
        name,
        space,
        Corpus.open(data),
        storage_root(run.storage),
        WorkerRequest.of(run.workers, run.gpus_per_worker),
        resume=run.resume,
        parent=str(run.from_model) if run.from_model else None,
        teacher=str(run.teacher) if run.teacher else None,
        watch=[run.watch] if isinstance(run.watch, str) else list(run.watch),
        watch_data=as_paths(run.watch_data) if run.watch_data else (),
        seconds=seconds_of(run.time),
    )


@command("train char-lstm --data corpus --name lm --set model.num_units=256")
def train(
    recipe: Annotated["PathLike", RECIPE],
    data: Data,
    name: Annotated[str, NAME],
    *,
    run: RunOptions,
) -> Json:
    """Train a model and register its best checkpoint.

    `settings` overrides the recipe by dotted keys, such as {"train.lr": 0.01}. Training starts
    from the weights of `from_model`, if given. The classifier `teacher` labels the unlabelled
    rows. Each validation probes for the concepts in `watch`, on the validation split or on
    `watch_data`. `time` is a budget such as "15m", and `dry_run` returns a forecast instead of
    training.
    """
    from textnets.config.spaces import Space
    from textnets.stages.training import dry_run, train

    request = _request("train", Space.of_recipe(recipe, run.settings), data, name, run)
    return to_json(dry_run(request) if run.dry_run else train(request))


@command("tune densenet --data corpus --name topics --set num_samples=8")
def tune(
    space: Annotated["PathLike", SPACE],
    data: Data,
    name: Annotated[str, NAME],
    *,
    run: RunOptions,
    out: Annotated[
        "PathLike | None", Option("A folder for report.html, trials.csv and best.yaml.", str)
    ] = None,
    overwrite: Overwrite = False,
) -> Json:
    """Sweep settings and register the best checkpoint.

    `workers` is for each trial. A key in `settings` is pinned, even if the space searches it.
    The rest is as in `train`.
    """
    from textnets.config.spaces import load_space
    from textnets.stages.training import claim_report, dry_run, tune

    request = _request("sweep", load_space(space, run.settings), data, name, run)
    if run.dry_run:
        return to_json(dry_run(request))
    return to_json(tune(request, claim_report(request, space, out, overwrite) if out else None))


@command("pipeline s3://bucket/raw --out s3://bucket/amazon --name amazon --time 12h")
def pipeline(
    inputs: Annotated["Paths", INPUTS],
    out: OutFolder,
    name: Annotated[str, Option("Models are registered as NAME-lm, NAME-classifier and so on.")],
    *,
    lm_space: Annotated["PathLike", Option("The language model's space.", str)] = "char_lstm",
    classifier_space: Annotated["PathLike", Option("The classifier's space.", str)] = "densenet",
    encoder: Annotated[
        str | None, Option("For token-densenet's vectors and the themes.", metavar="hf:MODEL")
    ] = None,
    themes_encoder: Annotated[
        str | None, Option("For the themes, in place of --encoder.", metavar="MODEL")
    ] = None,
    training: TrainingOptions,
    overwrite: Overwrite = False,
    splitting: Splitting,
    options: ReadOptions,
) -> Json:
    """Prepare, sweep, train the winners in full, probe, and sum up on a page. Skips what is done.

    `workers` is for the final runs.
    """
    from textnets.corpus.inputs import as_paths
    from textnets.io.progress import seconds_of
    from textnets.io.storage import Location, storage_root
    from textnets.pipeline import submission
    from textnets.pipeline.inputs import Inputs, PipelineRequest
    from textnets.pipeline.recipes import Recipes
    from textnets.runs.workers import WorkerRequest

    request = PipelineRequest(
        Inputs(as_paths(inputs), options, splitting),
        Location.of(out),
        name,
        Recipes.of(lm_space, classifier_space, training.settings or {}, encoder),
        WorkerRequest.of(training.workers, training.gpus_per_worker),
        storage_root(training.storage),
        seconds_of(training.time),
        themes_encoder or encoder,
        overwrite,
    )
    return to_json((submission.forecast if training.dry_run else submission.pipeline)(request))


@command("demo data/reviews_*.json.gz")
def demo(
    inputs: Annotated["Sequence[PathLike]", OPTIONAL_INPUTS] = (),
    out: OutFolder = "textnets-demo",
    overwrite: Overwrite = False,
    *,
    options: ReadOptions,
) -> Json:
    """Run every stage, small, on your files or on made-up reviews."""
    from textnets.io.storage import Location
    from textnets.pipeline.demo import demo

    return to_json(demo(inputs, Location.of(out), overwrite, options))


@command("reproduce reuters=corpora/reuters --out study --budget 100000")
def reproduce(
    corpora: Annotated[
        list[str],
        Argument(
            "reuters, stackoverflow and amazon have published figures.", metavar="NAME=CORPUS..."
        ),
    ],
    out: OutFolder,
    budget: Annotated[
        int | None, Option("Examples for each neural network. Default: the thesis's epochs.", min=1)
    ] = None,
    test_rows: Annotated[
        int | None, Option("Score on this many test rows. Default: all.", min=1)
    ] = None,
    settings: Settings = None,
    gpus_per_worker: Gpus = None,
    storage: Storage = None,
    overwrite: Overwrite = False,
) -> Json:
    """Run the study of Glaser 2018 and write its Table 3."""
    from textnets.thesis.study import reproduce

    return reproduce(
        corpora, out, budget, test_rows, settings or {}, gpus_per_worker, storage, overwrite
    )
