"""The read-only server of a watch. It serves four answers from memory, and no files."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from eigenshot.errors import EigenshotError
from eigenshot.report.html import page_parts, render
from eigenshot.workflow.live.watch import Watch


def application(watch: Watch, names: set[str]) -> Starlette:
    """`names` are those by which this machine may be addressed, beside its address."""

    async def same_site_only(request: Request, call_next: RequestResponseEndpoint) -> Response:
        # A foreign name that resolves to us is DNS rebinding, and a foreign origin is another site's page.
        address = request.scope["server"][0]
        known = request.url.hostname in names | {address}
        own = request.headers.get("origin") in (None, f"http://{request.headers.get('host')}")
        # A link may open the page, since the page that has the link can't read it.
        link = request.url.path == "/" and [
            request.headers.get(f"sec-fetch-{name}") for name in ("mode", "dest")
        ] == ["navigate", "document"]
        ours = request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if not known or not own or not (ours or link):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        response = await call_next(request)
        response.headers.update({"X-Frame-Options": "DENY", "Cache-Control": "no-store"})
        return response

    def latest(_: Request) -> Response:
        return JSONResponse(watch.latest())

    def history(request: Request) -> Response:
        since = request.query_params.get("since", "0")
        if not (since.isascii() and since.isdecimal() and len(since) < 10):
            return PlainTextResponse("since must be a shot's index.", 400)
        return JSONResponse(watch.history(int(since)))

    routes = [
        Route("/", lambda _: HTMLResponse(render(watch.page(), live=True))),
        Route("/page", lambda _: JSONResponse(page_parts(watch.page()))),
        Route("/latest", latest),
        Route("/history", history),
    ]
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=same_site_only)])


@contextmanager
def serving(watch: Watch, host: str, port: int) -> Iterator[str]:
    """Serve in a thread of its own. Gives the page's address."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise EigenshotError(
            f"can't listen on {host}, port {port} ({error}): choose another --port"
        ) from error
    app = application(watch, {host.lower(), "localhost", socket.gethostname().lower()})
    server = uvicorn.Server(
        uvicorn.Config(app, log_level="error", lifespan="off", timeout_graceful_shutdown=1)
    )
    thread = Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    finally:
        server.should_exit = True
        thread.join(3)
        listener.close()
