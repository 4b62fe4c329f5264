"""MLflow's UI on the store in use, for those who have its secret."""

import logging
import os
import secrets
import socket
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from textnets.errors import UserError
from textnets.registry.store import Store, artifact_root

logger = logging.getLogger(__name__)


class TokenGate:
    """Lets a request through if it has the token, as a cookie or as a bearer token.

    A link with `?token=` sets the cookie. Any user of a machine can reach its 127.0.0.1.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        # Cookies ignore ports, so each UI on this machine needs a name of its own.
        self.app, self.token, self.cookie = app, token, f"textnets-{port}"

    def _matches(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())

    def _intercept(self, request: HTTPConnection) -> Response | None:
        if self._matches(request.query_params.get("token", "")):
            response = RedirectResponse("/")
            response.set_cookie(self.cookie, self.token, httponly=True, samesite="strict")
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._matches(bearer) or self._matches(request.cookies.get(self.cookie, "")):
            return None
        return PlainTextResponse("Open the address that `textnets ui` printed.", 401)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = None if scope["type"] == "lifespan" else self._intercept(HTTPConnection(scope))
        await (response or self.app)(scope, receive, send)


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
    app = TokenGate(_mlflow_app(store), token, port)
    logger.info("MLflow's UI is at http://127.0.0.1:%d/?token=%s\nCtrl-C stops it.", port, token)
    # The access log would show the token.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
    raise SystemExit(0)
