"""Commands that train, and that measure and check the machines they train on."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from textnets.cli import show, show_findings
from textnets.cli.options import (
    Data,
    DropRepeats,
    DryRun,
    FromModel,
    Gpus,
    Inputs,
    Name,
    OptionalInputs,
    OutFolder,
    Overwrite,
    Result,
    Resume,
    Seed,
    Set,
    Storage,
    TestAfter,
    TestFile,
    TestFraction,
    Time,
    ValidationFile,
    Watch,
    WatchData,
    Workers,
    command,
    overrides,
)
from textnets.records import to_json

app = typer.Typer()


@command(app, show_findings.staged)
def demo(
    inputs: OptionalInputs = None,
    out: OutFolder = "textnets-demo",
    overwrite: Overwrite = False,
    **read_options: Any,
) -> Result:
    """Run every stage, small, on your files or on made-up reviews.

    \b
    Example: textnets demo data/reviews_*.json.gz
    """
    from textnets.api.pipeline import demo

    return demo(inputs or (), out, overwrite, **read_options)


@command(app, show.trained)
def train(
    recipe: Annotated[
        str,
        Argument(
            help="A YAML file, or a kind of model, such as char-lstm, char-mlstm, paper-mlstm, "
            "token-densenet, densenet, clstm, naive-bayes or svm."
        ),
    ],
    data: Data,
    name: Name,
    assignments: Set = None,
    workers: Workers = None,
    gpus_per_worker: Gpus = None,
    storage: Storage = None,
    resume: Resume = False,
    from_model: FromModel = None,
    watch: Watch = None,
    watch_data: WatchData = None,
    time: Time = None,
    dry_run: DryRun = False,
) -> Result:
    """Train a model and register its best checkpoint.

    \b
    Example: textnets train char-lstm --data corpus --name lm --set model.num_units=256
    """
    from textnets.api.train import train

    return train(
        recipe,
        data,
        name,
        settings=overrides(assignments),
        workers=workers,
        gpus_per_worker=gpus_per_worker,
        storage=storage,
        resume=resume,
        from_model=from_model,
        watch=watch or (),
        watch_data=watch_data,
        time=time,
        dry_run=dry_run,
    )


@command(app, show.trained)
def tune(
    space: Annotated[
        str,
        Argument(
            help="A YAML file, or one of char_lstm, sentiment_unit, densenet, "
            "token_densenet, dictionary."
        ),
    ],
    data: Data,
    name: Name,
    assignments: Set = None,
    workers: Workers = None,
    gpus_per_worker: Gpus = None,
    storage: Storage = None,
    resume: Resume = False,
    from_model: FromModel = None,
    watch: Watch = None,
    watch_data: WatchData = None,
    time: Time = None,
    dry_run: DryRun = False,
    out: Annotated[
        str | None, Option(help="A folder for report.html, trials.csv and best.yaml.")
    ] = None,
    overwrite: Overwrite = False,
) -> Result:
    """Sweep settings and register the best checkpoint.

    \b
    Example: textnets tune densenet --data corpus --name topics --set num_samples=8
    """
    from textnets.api.train import tune

    return tune(
        space,
        data,
        name,
        settings=overrides(assignments),
        workers=workers,
        gpus_per_worker=gpus_per_worker,
        storage=storage,
        resume=resume,
        from_model=from_model,
        watch=watch or (),
        watch_data=watch_data,
        time=time,
        dry_run=dry_run,
        out=out,
        overwrite=overwrite,
    )


@command(app, show_findings.staged)
def pipeline(
    inputs: Inputs,
    out: OutFolder,
    name: Annotated[
        str, Option(help="Models are registered as NAME-lm, -classifier, -dictionary, -themes.")
    ],
    lm_space: Annotated[str, Option(help="The language model's space.")] = "char_lstm",
    classifier_space: Annotated[str, Option(help="The classifier's space.")] = "densenet",
    themes_encoder: Annotated[
        str | None, Option(metavar="MODEL", help="For the themes. Default: the language model.")
    ] = None,
    assignments: Set = None,
    workers: Workers = None,
    gpus_per_worker: Gpus = None,
    storage: Storage = None,
    time: Time = None,
    dry_run: DryRun = False,
    overwrite: Overwrite = False,
    test_fraction: TestFraction = None,
    seed: Seed = 0,
    validation: ValidationFile = None,
    test: TestFile = None,
    test_after: TestAfter = None,
    drop_repeats: DropRepeats = False,
    **read_options: Any,
) -> Result:
    """Prepare, sweep, train the winners in full, probe, and sum up on a page. Skips what is done.

    \b
    Example: textnets pipeline s3://bucket/raw --out s3://bucket/amazon --name amazon --time 12h
    """
    from textnets.api.pipeline import pipeline

    return pipeline(
        inputs,
        out,
        name,
        time=time,
        dry_run=dry_run,
        overwrite=overwrite,
        lm_space=lm_space,
        classifier_space=classifier_space,
        themes_encoder=themes_encoder,
        settings=overrides(assignments),
        workers=workers,
        gpus_per_worker=gpus_per_worker,
        storage=storage,
        test_fraction=test_fraction,
        seed=seed,
        validation=validation,
        test=test,
        test_after=test_after,
        drop_repeats=drop_repeats,
        **read_options,
    )


@command(app, show.reproduced)
def reproduce(
    corpora: Annotated[
        list[str],
        Argument(
            metavar="NAME=CORPUS...",
            help="reuters, stackoverflow and amazon have published figures.",
        ),
    ],
    out: OutFolder,
    budget: Annotated[
        int | None,
        Option(min=1, help="Examples for each neural network. Default: the thesis's epochs."),
    ] = None,
    test_rows: Annotated[
        int | None, Option(min=1, help="Score on this many test rows. Default: all.")
    ] = None,
    assignments: Set = None,
    gpus_per_worker: Gpus = None,
    storage: Storage = None,
    overwrite: Overwrite = False,
) -> Result:
    """Run the study of Glaser 2018 and write its Table 3.

    \b
    Example: textnets reproduce reuters=corpora/reuters --out study --budget 100000
    """
    from textnets.thesis.study import reproduce

    return reproduce(
        corpora, out, budget, test_rows, overrides(assignments), gpus_per_worker, storage, overwrite
    )


@command(app, show.benchmarked)
def bench(
    model: Annotated[str, Argument(help="densenet, lstm or mlstm.")],
    assignments: Set = None,
    seconds: Annotated[float, Option(min=0, help="How long to time each contender.")] = 6,
) -> Result:
    """Time the training step beside stock PyTorch.

    \b
    Example: textnets bench mlstm --set model.num_units=1024
    """
    from textnets.bench.timing import bench

    return to_json(bench(model, overrides(assignments), seconds))


@command(app, show.examined)
def doctor(
    storage: Storage = None,
    gpu: Annotated[
        bool, Option("--gpu", help="Instead, check that every model trains correctly on a GPU.")
    ] = False,
    cpu: Annotated[bool, Option("--cpu", help="The checks of --gpu, on a CPU.")] = False,
) -> Result:
    """Check versions, GPUs, storage from every node, and the registry.

    \b
    Example: textnets doctor --storage s3://bucket/textnets
    """
    from textnets.api.doctor import doctor

    return doctor(storage, gpu, cpu)
