"""Commands that manage the registry and the storage, and that check and time a machine."""

from typing import TYPE_CHECKING, Annotated, Literal

from textnets.commands.declaring import (
    MODEL,
    NAME,
    OutFolder,
    Overwrite,
    Settings,
    Storage,
    command,
)
from textnets.errors import UserError
from textnets.options import Argument, Option
from textnets.records import Json, to_json

if TYPE_CHECKING:
    from textnets.bundle import Model
    from textnets.io.storage import PathLike


@command("models list")
def list_models(name: Annotated[str | None, Argument("Only this model.")] = None) -> Json:
    """List versions with their aliases, scores and found units."""
    from textnets.registry.store import Store
    from textnets.registry.versions import list_versions

    with (store := Store.open()).explaining_failure():
        return {"models": to_json(list_versions(store, name))}


@command("models promote topics/3")
def promote(
    model: Annotated[str, Argument("NAME/3, or NAME with --rollback.")],
    alias: Annotated[str, Option("The alias to move.")] = "champion",
    rollback: Annotated[bool, Option("Undo the alias's last move.")] = False,
) -> Json:
    """Move an alias to a version."""
    from textnets.registry.versions import promote

    return promote(model, alias, rollback)


@command("models export topics --out topics-model")
def export(
    model: Annotated["PathLike | Model", MODEL],
    out: OutFolder,
    overwrite: Overwrite = False,
    format: Annotated[
        Literal["textnets", "saelens"], Option("saelens is for a dictionary.")
    ] = "textnets",
) -> Json:
    """Write a model as a folder that opens without Ray or MLflow."""
    from textnets.stages.transfer import export

    return export(model, out, overwrite, format)


@command("models import-openai generating-reviews-discovering-sentiment/model")
def import_openai(
    folder: Annotated[str, Argument("The folder with 0.npy to 14.npy.")],
    name: Annotated[str, NAME] = "openai-mlstm",
) -> Json:
    """Register the weights that Radford et al. 2017 released."""
    from textnets.stages.transfer import import_openai

    return to_json(import_openai(folder, name))


@command("models register s3://bucket/textnets/runs/lm/20260101-120000-000000-ab12")
def register(
    folder: Annotated[str, Argument("A model's folder, or a run's or sweep's.")],
    name: Annotated[str | None, Option("For a model's folder. Default: its name.")] = None,
) -> Json:
    """Register a saved model, or the best checkpoint of a run that could not reach MLflow."""
    from textnets.stages.transfer import register

    return to_json(register(folder, name))


@command("ui --port 5001")
def ui(port: Annotated[int, Option("The port on 127.0.0.1.", min=1, max=65535)] = 5000) -> Json:
    """Open MLflow's UI on the store in use."""
    from textnets.registry.ui import serve_ui

    return {"address": serve_ui(port)}


@command("storage usage")
def usage(storage: Storage = None) -> Json:
    """Show what runs, cached features and activations take."""
    from textnets.runs.pruning import usage

    return usage(storage)


@command("storage prune --yes")
def prune(
    storage: Storage = None,
    finished: Annotated[
        bool, Option("Also each name's latest run, if its model is registered.")
    ] = False,
    yes: Annotated[bool, Option("Delete what is listed.")] = False,
) -> Json:
    """List what no registered model and no run that can be resumed needs."""
    from textnets.runs.pruning import prune

    return prune(storage, finished, yes)


@command("bench mlstm --set model.num_units=1024")
def bench(
    model: Annotated[str, Argument("densenet, lstm or mlstm.")],
    settings: Settings = None,
    seconds: Annotated[float, Option("How long to time each contender.", min=0)] = 6,
    data: Annotated[
        str | None, Option("Instead, time how long an LSTM needs to reach --bits on this corpus.")
    ] = None,
    bits: Annotated[float, Option("The bits per byte to reach.", min=0)] = 1.9,
) -> Json:
    """Time the training step beside stock PyTorch."""
    from textnets.bench.quality import time_to_quality
    from textnets.bench.timing import bench
    from textnets.corpus.manifest import Corpus

    if data is None:
        return to_json(bench(model, settings or {}, seconds))
    if model != "lstm":
        raise UserError("--data compares with `nn.LSTM`. Run `textnets bench lstm`, or drop it.")
    return to_json(time_to_quality(Corpus.open(data), bits, settings or {}))


@command("doctor --storage s3://bucket/textnets")
def doctor(
    storage: Storage = None,
    gpu: Annotated[
        bool, Option("Instead, check that every model trains correctly on a GPU.")
    ] = False,
    cpu: Annotated[bool, Option("The checks of --gpu, on a CPU.")] = False,
) -> Json:
    """Check versions, GPUs, storage from every node, and the registry."""
    from textnets.doctor import doctor

    return doctor(storage, gpu, cpu)
