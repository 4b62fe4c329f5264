"""The MLflow store in use: the user's server, or SQLite in TEXTNETS_HOME."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.telemetry import set_telemetry_client
from sqlalchemy.exc import SQLAlchemyError

from textnets.errors import RunError, UserError, redact
from textnets.io.storage import Location, home, require_durable

_SQLITE = "sqlite:///"
STORE_ERRORS = (MlflowException, OSError, SQLAlchemyError, sqlite3.Error)
_CHECK = "Start the server, or check MLFLOW_TRACKING_URI and TEXTNETS_HOME."


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{home() / 'mlflow.db'}"


def sqlite_file() -> Path | None:
    uri = tracking_uri()
    return Path(uri.removeprefix(_SQLITE)).absolute() if uri.startswith(_SQLITE) else None


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UserError(f"{name!r} cannot name a model. Use letters, digits, '-', '_' and '.'.")


def _configure_mlflow() -> None:
    """By default it sends telemetry, and blocks for four minutes on a server that is down."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    set_telemetry_client()  # drops the one that importing MLflow made
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


def _brief(error: Exception) -> str:
    return str(error).partition("\n[SQL")[0][:300]


def _advice(error: Exception) -> str:
    if re.search("malformed|not a database", str(error)):
        return (
            "The file is damaged. Restore a copy; or move it away, and register each model again "
            "with `textnets models register RUN_FOLDER`. "
        )
    if re.search("disk is full|No space left|disk I/O error", str(error)):
        return "Its disk seems full. `textnets storage prune` lists what can be deleted. "
    return ""


@dataclass(frozen=True)
class Store:
    uri: str
    client: MlflowClient

    @classmethod
    def open(cls) -> "Store":
        _configure_mlflow()
        if not logging.getLogger("textnets").isEnabledFor(logging.DEBUG):
            for library in ("mlflow", "alembic", "urllib3"):
                logging.getLogger(library).setLevel(logging.CRITICAL)  # errors come as messages
        uri, file = tracking_uri(), sqlite_file()
        try:
            if file is None:
                return cls._connect(uri)
            require_durable(Location.of(file), "The MLflow store (see TEXTNETS_HOME)")
            file.parent.mkdir(parents=True, exist_ok=True)
            # Processes that create the tables at the same time break each other.
            with FileLock(f"{file}.lock"):
                return cls._connect_to_file(uri, file)
        except STORE_ERRORS as error:
            raise UserError(
                redact(
                    f"Cannot use the MLflow store at {uri}: {_brief(error)}\n"
                    + (_advice(error) or _CHECK)
                )
            ) from None

    @classmethod
    def _connect_to_file(cls, uri: str, file: Path) -> "Store":
        is_new = not file.exists()
        try:
            with closing(sqlite3.connect(file, timeout=60)) as database:
                database.execute("select count(*) from sqlite_master")  # MLflow would keep retrying
            return cls._connect(uri)
        except BaseException:
            if is_new:  # MLflow cannot go on from half of its tables
                file.unlink(missing_ok=True)
            raise

    @classmethod
    def _connect(cls, uri: str) -> "Store":
        client = MlflowClient(uri, uri)
        client.search_experiments(max_results=1)
        client.search_registered_models(max_results=1)
        return cls(uri, client)

    def __str__(self) -> str:
        return redact(self.uri)

    def experiment(self, name: str) -> str:
        """Its id. Each model name has one."""
        if not self.client.get_experiment_by_name(name):
            # Without a server to choose, MLflow would put artifacts in the working folder.
            served = self.uri.startswith(("http", "databricks"))
            with tolerating("RESOURCE_ALREADY_EXISTS"):
                self.client.create_experiment(
                    name, None if served else (home() / "artifacts").as_uri()
                )
        experiment = self.client.get_experiment_by_name(name)
        assert experiment
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    @contextmanager
    def explaining_failure(
        self, remedy: str = "Run the command again when the store is back."
    ) -> Iterator[None]:
        """Turns a failure of the store into a message that says what to do next."""
        try:
            yield
        except STORE_ERRORS as error:
            message = (
                f"The MLflow store at {self} failed: {_brief(error)}\n{_advice(error)}{remedy}"
            )
            raise RunError(redact(message)) from None


@contextmanager
def tolerating(error_code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise
