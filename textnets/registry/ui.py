"""MLflow's UI on the store in use, for those who have its secret."""

import logging
import os
import secrets
import socket
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from textnets.errors import UserError
from textnets.registry.store import Store, artifact_root

logger = logging.getLogger(__name__)


class TokenGate:
    """Lets a request through if the token begins its path, or is its bearer token.

    Any user of a machine can reach its 127.0.0.1. There is no cookie, because a browser would send
    it to every other port there. MLflow's pages use relative addresses, so they keep the path.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token

    def _matches(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self.token.encode())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        request, answer = HTTPConnection(scope), self.app
        first, slash, rest = scope["path"].removeprefix("/").partition("/")
        if slash and self._matches(first):
            raw_rest = scope["raw_path"].removeprefix(b"/").partition(b"/")[2]
            scope = {**scope, "path": f"/{rest}", "raw_path": b"/" + raw_rest}
        elif self._matches(first) or self._matches(request.query_params.get("token", "")):
            answer = RedirectResponse(f"/{self.token}/")
        elif not self._matches(request.headers.get("authorization", "").removeprefix("Bearer ")):
            answer = PlainTextResponse("Open the address that `textnets ui` printed.", 401)
        await answer(scope, receive, send)


def _mlflow_app(store: Store) -> Any:
    """`mlflow server` takes no middleware, so this sets what that command sets for its workers."""
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = store.uri
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = store.registry_uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifact_root()
    from mlflow.server.fastapi_app import app

    return app


def serve_ui(port: int) -> str:
    """Returns a tracking server's own address. For any other store, serves until interrupted."""
    import uvicorn

    store = Store.open()
    if store.uri.startswith("http"):
        return str(store)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(f"Port {port} is not free ({error}). Choose another --port.") from None
    token = secrets.token_urlsafe(32)
    app = TokenGate(_mlflow_app(store), token)
    logger.info("MLflow's UI is at http://127.0.0.1:%d/?token=%s\nCtrl-C stops it.", port, token)
    # The access log would show the token.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
    raise SystemExit(0)
