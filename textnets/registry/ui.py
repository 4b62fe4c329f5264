"""MLflow's UI on the store in use."""

import logging
import os
import socket
import sys

from textnets.errors import UserError
from textnets.io.storage import home
from textnets.registry.store import Store

logger = logging.getLogger(__name__)


def serve_ui(port: int) -> str:
    """Returns a tracking server's own address. For any other store, this process becomes the UI."""
    store = Store.open()
    if store.uri.startswith("http"):
        return str(store)
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UserError(f"Port {port} is not free ({error}). Choose another --port.") from None
    logger.info("MLflow's UI is starting at http://127.0.0.1:%d. Ctrl-C stops it.", port)
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": store.uri,  # not an argument, which other users could read
        "MLFLOW_ARTIFACTS_DESTINATION": str(home() / "artifacts"),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return os.execve(
        sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment
    )
