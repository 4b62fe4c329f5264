"""Options that several commands share, and the decorator that adds the common ones."""

import functools
import inspect
import json
import logging
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer
from typer import Argument, Option

from textnets.errors import printable
from textnets.records import Json

Result = Json

Model = Annotated[
    str, Argument(help="NAME, NAME@alias, NAME/3, a models:/ URI or an exported folder.")
]
Inputs = Annotated[list[str], Argument(help="Files, folders or globs, local or in object storage.")]
OptionalInputs = Annotated[list[str] | None, Argument(help="Files, folders or globs.")]
Data = Annotated[str, Option(help="A corpus made by `prepare`.")]
Name = Annotated[str, Option(help="The name to register the model under.")]
OutFolder = Annotated[str, Option("--out", help="The folder to write.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace existing files, but never an input.")
]
Resume = Annotated[bool, Option("--resume", help="Continue the latest run of this name.")]
FromModel = Annotated[
    str | None, Option("--from", metavar="MODEL", help="Start from this model's weights.")
]
Watch = Annotated[
    list[str] | None,
    Option(metavar="CONCEPT", help="Probe for this at each checkpoint. Repeatable."),
]
WatchData = Annotated[
    list[str] | None, Option(help="Labelled files or a corpus for --watch. Default: validation.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Seed of the random choices.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting. Repeatable.")
]
Workers = Annotated[
    str | None,
    Option(
        metavar="N|MIN:MAX",
        help="DDP workers for each run. Default: one; for `train`, one per GPU.",
    ),
]
Gpus = Annotated[
    float | None,
    Option(
        help="1, a fraction, or 0 for CPUs. "
        "Default: TEXTNETS_GPUS_PER_WORKER, or else 1 if a node has a GPU now."
    ),
]
Time = Annotated[
    str | None, Option(metavar="DURATION", help="The wall-clock budget, such as 15m or 12h.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Print the plan, and register nothing.")]
TestFraction = Annotated[
    float | None, Option(help="Default: 0.4, up to about 100,000 rows; or 0 with --test.")
]
ValidationFile = Annotated[str | None, Option(help="A published validation split.")]
TestFile = Annotated[str | None, Option(help="A published test split.")]
TestAfter = Annotated[
    str | None, Option(metavar="DATE", help="Later rows are the test split. See --date-column.")
]
DropRepeats = Annotated[bool, Option("--drop-repeats", help="Keep one row of each text.")]
Storage = Annotated[
    str | None,
    Option(help="Where checkpoints go. Default: TEXTNETS_STORAGE, or under TEXTNETS_HOME."),
]


def _column(role: str, repeated: str = "") -> Any:
    about = f"The {role}'s column, if not found unaided. {repeated}"
    option = Option(metavar="NAME|INDEX", help=about)
    return Annotated[list[str] | None, option] if repeated else Annotated[str | None, option]


_READ_OPTIONS = {
    "text_column": (_column("text", "Repeat it to join columns."), None),
    "label_column": (_column("label", "Repeat it for columns of 0 or 1."), None),
    "multi_label": (
        Annotated[bool, Option("--multi-label", help="Each text has a set of labels.")],
        False,
    ),
    "label_separator": (
        Annotated[str | None, Option(help="Between the labels in a cell. Default: | or ; or ,")],
        None,
    ),
    "exact_labels": (
        Annotated[
            bool, Option("--exact-labels", help="Keep labels apart that differ only in spelling.")
        ],
        False,
    ),
    "rating_column": (_column("rating"), None),
    "rating_scale": (
        Annotated[
            list[str] | None,
            Option(
                metavar="LOW-HIGH",
                help="The range of a real rating; other values mean 'not rated'. "
                "Repeat it as FILE=LOW-HIGH where files differ.",
            ),
        ],
        None,
    ),
    "group_column": (
        Annotated[
            str | None,
            Option(
                metavar="NAME|INDEX",
                help="Rows that share its value, such as an author, stay on one side of a split.",
            ),
        ],
        None,
    ),
    "date_column": (
        Annotated[str | None, Option(metavar="NAME|INDEX", help="The column of each row's date.")],
        None,
    ),
    "date_order": (
        Annotated[
            str | None,
            Option(
                metavar="dmy|mdy|ymd",
                help="How to read 03/04/21. Default: as the column's other dates show.",
            ),
        ],
        None,
    ),
    "keep_column": (
        Annotated[
            list[str] | None,
            Option(metavar="NAME|INDEX", help="Keep this column in the corpus too. Repeatable."),
        ],
        None,
    ),
    "label_from_filename": (
        Annotated[
            bool, Option("--label-from-filename", help="Label each row with its file's name.")
        ],
        False,
    ),
    "header": (
        Annotated[bool | None, Option(help="Whether a table has a header. Default: detected.")],
        None,
    ),
    "quotes": (
        Annotated[
            bool | None, Option(help="Whether quotes wrap a table's cells. Default: detected.")
        ],
        None,
    ),
    "sheet": (
        Annotated[
            str | None,
            Option(metavar="NAME|INDEX", help="Of a workbook. Default: the one with most data."),
        ],
        None,
    ),
    "delimiter": (
        Annotated[str | None, Option(help="One character, or 'tab'. Default: detected.")],
        None,
    ),
    "encoding": (
        Annotated[str | None, Option(help="Such as cp1252; obeyed strictly. Default: detected.")],
        None,
    ),
    "max_malformed": (
        Annotated[
            float | None,
            Option(
                min=0, max=1, help="The share of a file's rows that may be malformed. Default: 0.1."
            ),
        ],
        None,
    ),
}
_OUTPUT_OPTIONS = {
    "as_json": (
        Annotated[bool, Option("--json", help="Print the result as one JSON object.")],
        False,
    ),
    "verbose": (
        Annotated[bool, Option("--verbose", help="Show Ray's and MLflow's own logs.")],
        False,
    ),
}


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


def command(
    app: typer.Typer, show: Callable[[Result], None], name: str | None = None
) -> Callable[[Callable[..., Result]], None]:
    """Adds --json and --verbose, and the column options if the function takes `**read_options`."""

    def register(function: Callable[..., Result]) -> None:
        parameters = list(inspect.signature(function).parameters.values())
        own = [p for p in parameters if p.kind != p.VAR_KEYWORD]
        added = (_READ_OPTIONS if len(own) < len(parameters) else {}) | _OUTPUT_OPTIONS

        @functools.wraps(function)
        def run(as_json: bool, verbose: bool, **arguments: Any) -> None:
            _set_up_logging(verbose)
            given = {k: v for k, v in arguments.items() if v is not None or k not in _READ_OPTIONS}
            with redirect_stdout(sys.stderr):  # stdout is for the result, whatever a library prints
                result = function(**given)
            if as_json:
                print(json.dumps(result, indent=1, default=str))
            else:
                show(result)
            if result.get("ok") is False:
                raise typer.Exit(1)

        keyword = inspect.Parameter.KEYWORD_ONLY
        extra = [
            inspect.Parameter(n, keyword, annotation=a, default=d) for n, (a, d) in added.items()
        ]
        run.__signature__ = inspect.Signature(own + extra)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in own + extra}
        app.command(name)(run)

    return register


def overrides(assignments: list[str] | None) -> Json:
    from textnets.config.recipes import parse_overrides

    return parse_overrides(assignments or ())
