"""Access control: a request needs the token, a loopback `Host`, and the dashboard's own `Origin`."""

import secrets
from html import escape

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

ALLOWED_HOSTS = ("127.0.0.1", "localhost")

_SIGN_IN_PAGE = """<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<title>pinnspec</title>
<form style="font: 16px/1.5 system-ui; max-width: 30em; margin: 20vh auto">
<h1>pinnspec</h1>
<p>Open the address that <code>pinnspec dashboard</code> printed, or paste its token here.
Each start of the dashboard has a new token.</p>
<input name="token" type="password" aria-label="Token" size="36" autofocus required> <button>Open</button>{inputs}
</form>"""


class AuthenticationMiddleware:
    """ASGI middleware in front of every route, so that uploads and downloads are covered as well as pages.

    A token in the URL is exchanged for a cookie, so that reloads and links work and copied URLs contain no token.
    Browsers share cookies between ports, so the cookie's name contains the port, and requests from a page on any other
    port are rejected.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._cookie_name = f"pinnspec-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = None if scope["type"] == "lifespan" else self._intercept_request(HTTPConnection(scope))
        if response is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await response(scope, receive, send)

    def _intercept_request(self, request: HTTPConnection) -> Response | None:
        """Returns the response to send instead of the app's, or None to pass the request on."""
        host = request.headers.get("host", "")
        host_name, _, port = host.partition(":")
        if host_name.lower() not in ALLOWED_HOSTS or (port and not port.isdecimal()):
            return PlainTextResponse("The Host header must be 127.0.0.1 or localhost.", 403)
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("The Origin header must be the dashboard's own.", 403)
        if self._is_valid_token(request.query_params.get("token", "").strip()):
            response = RedirectResponse(request.url.remove_query_params("token"), 303)
            response.set_cookie(self._cookie_name, self._token, httponly=True, samesite="lax")
            return response
        if self._is_valid_token(request.cookies.get(self._cookie_name, "")):
            return None
        hidden_inputs = "".join(
            f'<input type="hidden" name="{escape(key)}" value="{escape(value)}">'
            for key, value in request.query_params.multi_items()
            if key != "token"
        )
        return HTMLResponse(_SIGN_IN_PAGE.format(inputs=hidden_inputs), 403)

    def _is_valid_token(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(), self._token.encode())
