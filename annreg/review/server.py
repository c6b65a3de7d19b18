"""The local server: the page, its requests and the data's images, and nothing else."""

import gc
import json
import socket
import sys
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from annreg.review.access import Access
from annreg.review.page import render_page
from annreg.review.session import ListingGoneError, Session
from annreg.review.thumbnails import LARGE, SMALL, thumbnail

HOST, MAX_PORT = "127.0.0.1", 65535
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
IMAGE_CACHING = {"Cache-Control": "private, max-age=3600"}
INTERRUPT_SECONDS = 0.2  # On Windows, Ctrl-C cannot break into a wait.
SHUTDOWN_SECONDS = 2  # for the requests in progress
Endpoint = Callable[[Request], Awaitable[Response]]


def _json(answer: dict[str, Any], status: int = HTTPStatus.OK) -> Response:
    return Response(json.dumps(answer), status, media_type="application/json")


def _answer(session: Session[Any], name: str, body: bytes) -> Response:
    try:
        return _json(session.answer(name, body))
    except ListingGoneError as error:
        return _json({"error": str(error)}, HTTPStatus.GONE)
    except ValueError as error:
        return _json({"error": str(error)}, HTTPStatus.BAD_REQUEST)
    except OSError as error:
        message = f"Not saved. {error.filename or session.journal.path}: {error.strerror}."
        return _json({"error": message}, HTTPStatus.INSUFFICIENT_STORAGE)


def build_app(session: Session[Any], access: Access) -> Starlette:
    data = {
        "task": session.spelling.labels.task,
        "classes": session.choices,
        "first_view": "queue",
        "decisions_file": str(session.journal.path),
        "writes_data": session.write is not None,
    }
    html, images = render_page(session.contents, data, is_served=True), session.contents.images

    async def page(request: Request) -> Response:
        return HTMLResponse(html)

    async def api(request: Request) -> Response:
        name, body = request.path_params["name"], await request.body()
        return await run_in_threadpool(_answer, session, name, body)

    async def image(request: Request) -> Response:
        row = request.path_params["row"]
        pixels = LARGE if "large" in request.query_params else SMALL
        path = images[row] if images is not None and row < len(images) else None
        if path is not None and (content := await run_in_threadpool(thumbnail, path, pixels)):
            return Response(content, headers=IMAGE_CACHING, media_type="image/webp")
        return PlainTextResponse("This row has no readable image.", HTTPStatus.NOT_FOUND)

    def guarded(endpoint: Endpoint) -> Endpoint:
        async def respond(request: Request) -> Response:
            if access.admit_launch(request):
                response: Response = RedirectResponse(f"/?token={access.token}")
            elif refusal := access.refusal(request):
                response = PlainTextResponse(refusal, HTTPStatus.FORBIDDEN)
            else:
                response = await endpoint(request)
            for name, value in HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return respond

    routes = [
        Route("/", guarded(page)),
        Route("/api/{name}", guarded(api), methods=["POST"]),
        Route("/image/{row:int}", guarded(image)),
    ]
    return Starlette(routes=routes)


def listen(port: int) -> socket.socket:
    if not 0 <= port <= MAX_PORT:
        raise ValueError(f"The port must lie between 0 and {MAX_PORT}, not {port}.")
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise ValueError(f"Cannot use port {port}: {error.strerror}. Choose another.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer waits 40 ms.
    return listener


def serve(session: Session[Any], listener: socket.socket, open_browser: bool) -> None:
    """Until the reviewer finishes, or interrupts."""
    access, address = Access(), f"http://{HOST}:{listener.getsockname()[1]}/"
    config = uvicorn.Config(
        build_app(session, access),
        log_config=None,
        access_log=False,  # It would show the token.
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    # In a thread, since a notebook's own event loop occupies the main one.
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    gc.freeze()  # A full collection of what is loaded would hold up a key press for 100 ms.
    try:
        with suppress(KeyboardInterrupt):
            print(
                f"Review at {address}?token={access.token}\n"
                f"Decisions are saved as you go, in {session.journal.path}",
                file=sys.stderr,
                flush=True,
            )
            if open_browser:
                launch = f"{address}?launch={access.launch_token}"
                threading.Thread(target=webbrowser.open, args=(launch,), daemon=True).start()
            while thread.is_alive() and not session.finished.wait(INTERRUPT_SECONDS):
                pass
    finally:
        server.should_exit = True
        thread.join()
        gc.unfreeze()
