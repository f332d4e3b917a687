"""The rules, on every route that the application has."""

import re
from types import SimpleNamespace

import pytest
from fastapi import routing

from rankwatch_server.api.app import create_app
from rankwatch_server.settings import Settings
from tests.e2e.access.clients import BEARER, TOKEN, ask

OPEN = ("/", "/healthz", "/static/js/main.js")
REFUSED = (401, 403)


def _routes():
    app = create_app(SimpleNamespace(settings=Settings.model_construct()), guard=None)
    # Newer versions of FastAPI keep an included router whole.
    for route in getattr(routing, "iter_route_contexts", iter)(app.routes):
        path = re.sub(r"{.*?}", "0", route.path.replace("{name:path}", "js/main.js"))
        for method in sorted(getattr(route, "methods", None) or ["WS"]):
            yield method, path


ROUTES = list(_routes())
each_route = pytest.mark.parametrize(("method", "path"), ROUTES)


def test_the_list_of_routes_is_whole(guarded):
    schema = guarded.http.get("/openapi.json", headers=BEARER).json()["paths"]
    wanted = {(m.upper(), re.sub(r"{.*?}", "0", path)) for path in schema for m in schema[path]}
    assert wanted | {("WS", "/api/v1/ingest"), ("WS", "/api/v1/live")} <= set(ROUTES)


@each_route
def test_a_route_needs_the_token(guarded, method, path):
    ((name, value),) = guarded.http.post("/sign-in", headers=BEARER).cookies.items()
    strangers = [
        (path, {}),
        (path, {"Authorization": f"Bearer {TOKEN[:-1]}"}),
        (path, {"Authorization": "Bearer"}),
        (path, {"Cookie": f"{name}=stale"}),
        (f"{path}?token={TOKEN}", {}),
        (f"/user/ada{path}", {}),
    ]
    for target, headers in strangers:
        status, text = ask(guarded, method, target, headers)
        assert status == (200 if path in OPEN else 401), (target, headers)
        assert path in OPEN or method == "HEAD" or "RANKWATCH_TOKEN" in text
    for headers in (BEARER, {"Cookie": f"{name}={value}"}):
        assert ask(guarded, method, path, headers)[0] not in REFUSED


@each_route
@pytest.mark.parametrize("which", ["server", "guarded"])
def test_a_route_checks_host_and_origin(request, which, method, path):
    server = request.getfixturevalue(which)
    for headers in ({"Host": "other.example"}, {"Origin": "https://other.example"}):
        status, text = ask(server, method, path, BEARER | headers)
        assert status == 403
        assert method == "HEAD" or ("other.example" in text and "--allowed-host" in text)
    assert ask(server, method, path, BEARER | {"Origin": server.url})[0] not in REFUSED


@pytest.mark.parametrize(
    ("host", "origin", "accepted"),
    [
        ("localhost:9000", "http://localhost:9000", True),  # a tunnel
        ("[::1]:9000", "http://[::1]:9000", True),
        ("hub.example.org", "https://hub.example.org", True),
        ("127.0.0.1:8642", "https://hub.example.org", True),  # a proxy that rewrites Host
        ("127.0.0.1:8642", "https://portal.example", True),
        ("gpu.lab.example:8642", "http://gpu.lab.example:8642", True),
        ("localhost:9000", "http://localhost:9001", False),
        ("127.0.0.1:8642", "http://hub.example.org", False),
        ("127.0.0.1:8642", "null", False),
        ("127.0.0.1:8642", "http://[", False),
        ("localhost.other.example", "http://localhost.other.example", False),
        ("notlab.example", "http://notlab.example", False),
    ],
)
def test_which_names_are_ours(guarded, host, origin, accepted):
    headers = BEARER | {"Host": host, "Origin": origin}
    statuses = [
        ask(guarded, "GET", "/api/v1/runs", headers)[0],
        ask(guarded, "WS", "/api/v1/live", headers)[0],
    ]
    assert statuses == ([200, 101] if accepted else [403, 403])


def test_the_cookie_is_not_the_token_and_is_hidden_from_scripts(guarded):
    reply = guarded.http.post("/sign-in", headers=BEARER | {"Origin": "https://hub.example.org"})
    cookie = reply.headers["Set-Cookie"]
    assert TOKEN not in cookie
    assert {"httponly", "samesite=strict", "secure"} <= set(cookie.lower().split("; "))


def test_pages_and_refusals_carry_the_policy(guarded):
    guarded.http.cookies.clear()
    for path in ("/", "/static/icons/ok.svg", "/api/v1/runs"):
        policy = guarded.http.get(path).headers["Content-Security-Policy"].split("; ")
        assert {"default-src 'self'", "script-src 'self'"} <= set(policy)


def test_a_proxy_may_leave_its_prefix_on(guarded):
    assert ask(guarded, "GET", "/user/ada/api/v1/runs/", BEARER)[0] == 200
    assert ask(guarded, "WS", "/user/ada/api/v1/live", BEARER)[0] == 101
    assert guarded.http.get("/user/ada?job=x").headers["Location"] == "/user/ada/?job=x"
