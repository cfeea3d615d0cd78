"""The middleware is called as an ASGI app, with no socket. Streamlit's address look-ups are stubbed."""

import asyncio

import pytest
from streamlit import net_util

from pinnspec_dashboard.authentication import AuthenticationMiddleware

TOKEN = "right-token"
COOKIE = f"pinnspec-8501={TOKEN}"


@pytest.fixture(autouse=True)
def forbid_address_lookups(monkeypatch):
    for lookup in ("get_external_ip", "get_internal_ip"):
        monkeypatch.setattr(net_util, lookup, lambda: pytest.fail("this machine's address was looked up"))


def send_request(kind="http", path="/", query="", **headers):
    """Returns the messages that the middleware sends, or ["app"] if it passes the request on."""
    messages = []

    async def app(scope, receive, send):
        messages.append("app")

    async def send(message):
        messages.append(message)

    headers = [(name.encode(), value.encode()) for name, value in {"host": "127.0.0.1:8501", **headers}.items()]
    scope = {"type": kind, "scheme": "http", "path": path, "query_string": query.encode(), "headers": headers}
    asyncio.run(AuthenticationMiddleware(app, TOKEN, 8501)(scope, None, send))
    return messages


def test_token_is_exchanged_for_a_cookie_and_the_query_is_kept():
    start = send_request(path="/compare", query=f"runs=a&token={TOKEN}&runs=b")[0]
    headers = dict(start["headers"])
    assert start["status"] == 303
    assert headers[b"location"] == b"http://127.0.0.1:8501/compare?runs=a&runs=b"
    assert headers[b"set-cookie"].startswith(COOKIE.encode())
    assert b"HttpOnly" in headers[b"set-cookie"]


@pytest.mark.parametrize("kind", ["http", "websocket"])
@pytest.mark.parametrize("host", ["127.0.0.1:8501", "localhost:8501", "localhost:9000"])
def test_cookie_admits_same_origin_requests_through_a_forwarded_port(kind, host):
    assert send_request(kind, host=host, origin=f"http://{host}", cookie=COOKIE) == ["app"]


@pytest.mark.parametrize("path", ["/", "/run", "/media/chart.png", "/_stcore/upload_file/a/b"])
@pytest.mark.parametrize(
    "credentials", [{}, {"query": "token=wrong"}, {"query": "token=%C3%A9"}, {"cookie": "pinnspec-8501="}]
)
def test_without_the_token_every_route_asks_for_it(path, credentials):
    start, body = send_request(path=path, **credentials)
    assert start["status"] == 403
    assert b'name="token"' in body["body"]
    assert TOKEN.encode() not in body["body"]


def test_form_escapes_the_query():
    body = send_request(path="/run", query="id=%22%3E%3Cb%3E")[1]["body"]
    assert b'name="id" value="&quot;&gt;&lt;b&gt;"' in body


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.test:8501"},
        {"host": "localhost.other.test"},
        {"host": "localhost:1@other.test"},
        {"origin": "http://other.test"},
        {"origin": "http://127.0.0.1:9000"},
        {"origin": "null"},
    ],
)
def test_foreign_host_or_origin_is_rejected_even_with_the_cookie(headers):
    assert send_request(cookie=COOKIE, **headers)[0]["status"] == 403
    assert [message["type"] for message in send_request("websocket", cookie=COOKIE, **headers)] == ["websocket.close"]


def test_a_websocket_needs_the_cookie():
    assert [message["type"] for message in send_request("websocket", "/_stcore/stream")] == ["websocket.close"]
