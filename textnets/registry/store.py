"""The MLflow store in use: the user's server, or SQLite in TEXTNETS_HOME."""

import logging
import os
import re
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.telemetry import set_telemetry_client
from sqlalchemy.exc import SQLAlchemyError

from textnets.errors import RunError, UserError, redact
from textnets.io.storage import Location, home, require_durable
from textnets.registry.moved_home import follow_move

# With its own defaults, MLflow blocks for four minutes on a server that is down.
_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_SQLITE = "sqlite:///"
_DATABASE, _ARTIFACTS = "mlflow.db", "artifacts"  # in TEXTNETS_HOME
STORE_ERRORS = (MlflowException, OSError, SQLAlchemyError, sqlite3.Error)
_CHECK = "Start the server, or check MLFLOW_TRACKING_URI, MLFLOW_REGISTRY_URI and TEXTNETS_HOME."


def turn_off_telemetry() -> None:
    """This one lasts, because MLflow sends its reports later, from a thread."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    set_telemetry_client()  # This drops the one that importing MLflow made.


class _Settings:
    """They hold from the first call that begins to the last that ends, in any thread."""

    def __init__(self) -> None:
        self._lock, self._calls, self._undo = threading.Lock(), 0, ExitStack()

    def _apply(self) -> None:
        for name in _ENVIRONMENT.keys() - os.environ.keys():
            os.environ[name] = _ENVIRONMENT[name]
            self._undo.callback(os.environ.pop, name, None)
        if not logging.getLogger("textnets").isEnabledFor(logging.DEBUG):
            for library in map(logging.getLogger, ("mlflow", "alembic", "urllib3")):
                self._undo.callback(library.setLevel, library.level)
                library.setLevel(logging.CRITICAL)  # Errors reach the user as our messages.

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._calls:
                self._apply()
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if not self._calls:
                    self._undo.close()


our_settings = _Settings()


class _Client:
    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return our_settings()(getattr(self._client, name))


def client_with_our_settings(uri: str, registry_uri: str) -> MlflowClient:
    with our_settings():
        return cast(MlflowClient, _Client(MlflowClient(uri, registry_uri)))


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{home() / _DATABASE}"


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)).absolute() if uri.startswith(_SQLITE) else None


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UserError(f"{name!r} cannot name a model. Use letters, digits, '-', '_' and '.'.")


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


def artifact_root() -> str:
    """Where model files go if no server chooses. MLflow would use the working folder."""
    given = os.environ.get("TEXTNETS_ARTIFACTS") or str(home() / _ARTIFACTS)
    return given if "://" in given else Path(given).expanduser().absolute().as_uri()


@contextmanager
def _opening(uri: str) -> Iterator[None]:
    """Guards the first use of a database or server, which may create its tables."""
    try:
        if file := sqlite_file(uri):
            require_durable(Location.of(file), "The MLflow store (see TEXTNETS_HOME)")
            file.parent.mkdir(parents=True, exist_ok=True)
            # Processes that create the tables at the same time break each other.
            with FileLock(f"{file}.lock"), _opening_file(file):
                yield
        else:
            yield
    except ImportError as error:
        raise UserError(
            f"The MLflow store at {redact(uri)} needs the driver {error.name}, which is not "
            "installed. Install it with pip, or name an installed one, as in postgresql+pg8000://."
        ) from None
    except STORE_ERRORS as error:
        message = f"Cannot use the MLflow store at {uri}: {_brief(error)}\n"
        raise UserError(redact(message + (_advice(error) or _CHECK))) from None


@contextmanager
def _opening_file(file: Path) -> Iterator[None]:
    is_new = not file.exists()
    try:
        with closing(sqlite3.connect(file, timeout=60)) as database:
            database.execute("select count(*) from sqlite_master")  # MLflow would keep retrying
        yield
    except BaseException:
        if is_new:  # MLflow cannot go on from half of its tables
            file.unlink(missing_ok=True)
        raise


@dataclass(frozen=True)
class Store:
    uri: str  # of runs and their files
    registry_uri: str  # of registered models; usually the same
    client: MlflowClient

    @classmethod
    def open(cls) -> "Store":
        turn_off_telemetry()
        uri = tracking_uri()
        registry_uri = os.environ.get("MLFLOW_REGISTRY_URI") or uri
        with _opening(uri):
            client = client_with_our_settings(uri, registry_uri)
            client.search_experiments(max_results=1)
        store = cls(uri, registry_uri, client)
        with _opening(registry_uri):
            client.search_registered_models(max_results=1)
            if store.is_embedded:
                follow_move(home() / _DATABASE, home() / _ARTIFACTS, artifact_root())
        return store

    @property
    def is_embedded(self) -> bool:
        """Whether the runs and the models are both in TEXTNETS_HOME."""
        return sqlite_file(self.uri) == sqlite_file(self.registry_uri) == home() / _DATABASE

    @property
    def sqlite_files(self) -> dict[str, Path]:
        """By the variable that names another store."""
        uris = {"MLFLOW_TRACKING_URI": self.uri, "MLFLOW_REGISTRY_URI": self.registry_uri}
        return {variable: file for variable, uri in uris.items() if (file := sqlite_file(uri))}

    def __str__(self) -> str:
        return redact(" and ".join(dict.fromkeys([self.uri, self.registry_uri])))

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http", "databricks"))

    def require_aliases(self) -> None:
        """Asks for an alias of a model that cannot exist, to see whether the question is known."""
        try:
            with tolerating("RESOURCE_DOES_NOT_EXIST"), tolerating("INVALID_PARAMETER_VALUE"):
                self.client.get_model_version_by_alias(f"textnets-{uuid.uuid4().hex}", "champion")
        except (MlflowException, NotImplementedError) as error:
            raise UserError(
                redact(
                    f"The registry at {self.registry_uri} does not answer for aliases, which mark "
                    f"the champion ({_brief(error)}). Set MLFLOW_REGISTRY_URI to a database, or "
                    "to an MLflow server that has them."
                )
            ) from None

    def local_artifact_folder(self, name: str | None) -> Location | None:
        """Where a model of this name gets its files, if that is a path on this machine."""
        with self.explaining_failure():
            experiment = self.client.get_experiment_by_name(name) if name else None
        if not experiment and self.is_server:
            return None
        uri = experiment.artifact_location if experiment else artifact_root()
        return Location.of(uri) if uri.startswith(("/", "file://")) else None

    def experiment(self, name: str) -> str:
        """Its id. Each model name has one."""
        if not self.client.get_experiment_by_name(name):
            with tolerating("RESOURCE_ALREADY_EXISTS"):
                self.client.create_experiment(name, None if self.is_server else artifact_root())
        experiment = self.client.get_experiment_by_name(name)
        assert experiment
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def require_usable_for(self, name: str) -> None:
        """Refuses now what would otherwise fail, or be lost, only after training."""
        self.require_aliases()
        if folder := self.local_artifact_folder(name):
            require_durable(folder, "The folder for model files (see TEXTNETS_ARTIFACTS)")
        elif not self.is_server and artifact_root().startswith("s3://") and not find_spec("boto3"):
            raise UserError("MLflow needs boto3 to write to TEXTNETS_ARTIFACTS. Install it.")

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
