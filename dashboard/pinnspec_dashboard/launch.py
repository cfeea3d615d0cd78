"""Serves the dashboard on the loopback address."""

import contextlib
import secrets
import socket
import sys
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import streamlit as st
import uvicorn
from starlette.middleware import Middleware
from streamlit.web.bootstrap import load_config_options

from pinnspec import InputError, api
from pinnspec_dashboard.app import render_app
from pinnspec_dashboard.authentication import ALLOWED_HOSTS, AuthenticationMiddleware
from pinnspec_dashboard.theme import THEME

ADDRESS = "127.0.0.1"
DEFAULT_PORT = 8501

# These take precedence over any Streamlit configuration in the user's files or environment.
OPTIONS = {
    "server.address": ADDRESS,
    "server.allowedHosts": list(ALLOWED_HOSTS),
    "server.baseUrlPath": "",
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.enableStaticServing": False,
    "server.enableAgentApi": False,
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "viewer",
    "client.showErrorLinks": False,
    "runner.postScriptGC": False,  # A full collection after every rerun is slow once torch is loaded.
    "secrets.files": [],  # Streamlit would copy a secrets file in the start directory into the workers' environment.
    "logger.level": "error",
}


def serve(port: int | None) -> None:
    """Prints the dashboard's URL, with a new token, and serves it until interrupted.

    The server runs in this process, so the token is in no command line, environment or file.
    """
    with _create_listener(port) as listener, ThreadPoolExecutor(1) as executor:
        api.ensure_scheduler_running()
        port = listener.getsockname()[1]
        token = secrets.token_urlsafe(24)
        load_config_options({**OPTIONS, **THEME, "server.port": port})
        middleware = Middleware(AuthenticationMiddleware, token=token, port=port)
        imports = executor.submit(api.import_solution_modules)  # It runs while the user opens the URL.
        app = st.App(partial(_render_after_imports, imports, Path.cwd()), middleware=[middleware])
        config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=2)
        print(f"The dashboard is at\n\n    http://{ADDRESS}:{port}/?token={token}\n", flush=True)
        print("Ctrl-C closes it. Runs continue without it.", file=sys.stderr)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run(sockets=[listener])


def _render_after_imports(imports: Future[None], root: Path) -> None:
    """SciPy reads attributes of torch if it is in `sys.modules`, so no page may run while it is partly imported."""
    wait([imports])
    render_app(root)


def _create_listener(port: int | None) -> socket.socket:
    """Returns a socket on `port` or, if that is None, on `DEFAULT_PORT` or else on any free port."""
    try:
        return socket.create_server((ADDRESS, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _create_listener(0)
        raise InputError(
            f"port {port} is in use or not allowed; choose another with --port, or leave it out"
        ) from error
