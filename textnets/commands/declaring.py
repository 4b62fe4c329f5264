"""The decorator that makes one function a command, and the options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from textnets.options import Argument, Option, seed_option
from textnets.records import Json

if TYPE_CHECKING:
    from textnets.corpus.inputs import Paths
    from textnets.io.progress import Duration
    from textnets.io.storage import PathLike
    from textnets.runs.workers import Workers

Command = Callable[..., Json]


def _options_of(parameter: inspect.Parameter) -> Iterator[inspect.Parameter]:
    if not is_dataclass(parameter.annotation):
        yield parameter
        return
    for own in fields(parameter.annotation):
        yield parameter.replace(name=own.name, annotation=own.type, default=own.default)


def command(example: str) -> Callable[[Command], Command]:
    """A parameter whose type is a dataclass is a group: callers give its fields as keywords."""

    def declare(function: Command) -> Command:
        own = inspect.signature(function)
        groups: dict[str, Any] = {
            n: p.annotation for n, p in own.parameters.items() if is_dataclass(p.annotation)
        }
        options = [option for p in own.parameters.values() for option in _options_of(p)]
        signature = own.replace(parameters=options)

        @functools.wraps(function)
        def call(*positional: Any, **named: Any) -> Json:
            from textnets.io.numpy_values import plain_scalar

            bound = signature.bind(*positional, **named).arguments
            given = {name: plain_scalar(value) for name, value in bound.items()}
            for name, group in groups.items():
                members = [x.name for x in fields(group) if x.name in given]
                given[name] = group(**{member: given.pop(member) for member in members})
            return function(**given)

        vars(call).update(__signature__=signature, example=example)
        return call

    return declare


def _parse_settings(assignments: list[str]) -> Json:
    from textnets.config.recipes import parse_overrides

    return parse_overrides(assignments)


MODEL = Argument("NAME, NAME@alias, NAME/3, a models:/ URI or an exported folder.", str)
INPUTS = Argument("Files, folders or globs, local or in object storage.", list[str], required=True)
OPTIONAL_INPUTS = Argument("Files, folders or globs.", list[str])
NAME = Option("The name to register the model under.")
OutFolder = Annotated["PathLike", Option("The folder to write.", str)]
Overwrite = Annotated[bool, Option("Replace existing files, but never an input.")]
Seed = Annotated[int, seed_option()]
Settings = Annotated[
    Mapping[str, Any] | None,
    Option(
        "Override a setting. Repeatable.", list[str], "--set", "KEY=VALUE", parse=_parse_settings
    ),
]
Gpus = Annotated[
    float | None,
    Option(
        "1, a fraction, or 0 for CPUs. "
        "Default: TEXTNETS_GPUS_PER_WORKER, or else 1 if a node has a GPU now."
    ),
]
Storage = Annotated[
    "PathLike | None",
    Option("Where checkpoints go. Default: TEXTNETS_STORAGE, or under TEXTNETS_HOME.", str),
]


@dataclass(frozen=True)
class TrainingOptions:
    """The options of `train`, `tune` and `pipeline`."""

    settings: Settings = None
    workers: Annotated[
        "Workers",
        Option(
            "DDP workers for each run. Default: one; for `train`, one per GPU.",
            str,
            metavar="N|MIN:MAX",
        ),
    ] = None
    gpus_per_worker: Gpus = None
    storage: Storage = None
    time: Annotated[
        "Duration | None",
        Option("The wall-clock budget, such as 15m or 12h.", str, metavar="DURATION"),
    ] = None
    dry_run: Annotated[bool, Option("Print the plan, and register nothing.")] = False


@dataclass(frozen=True)
class RunOptions(TrainingOptions):
    """The options of `train` and `tune`."""

    resume: Annotated[bool, Option("Continue the latest run of this name.")] = False
    from_model: Annotated[
        "PathLike | None", Option("Start from this model's weights.", str, "--from", "MODEL")
    ] = None
    teacher: Annotated[
        "PathLike | None",
        Option(
            "Also learn this classifier's answers on the unlabelled rows.", str, metavar="MODEL"
        ),
    ] = None
    watch: Annotated[
        str | Iterable[str],
        Option("Probe for this at each checkpoint. Repeatable.", list[str], metavar="CONCEPT"),
    ] = ()
    supervise: Annotated[
        str | None, Option("Teach one unit of an LSTM this concept.", Literal["sentiment", "label"])
    ] = None
    watch_data: Annotated[
        "Paths | None",
        Option("Labelled files or a corpus for --watch. Default: validation.", list[str]),
    ] = None
