"""MLflow's settings for our own calls. It has only process-wide ones, so they are put back."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast

from mlflow import MlflowClient
from mlflow.telemetry import set_telemetry_client

# With its own defaults, MLflow blocks for four minutes on a server that is down.
_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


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
