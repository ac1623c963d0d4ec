"""Keeping other web sites away from the app, which any page in the user's browser could address."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class SameOriginOnly:
    """Middleware that turns foreign requests away, and keeps replies out of frames and caches."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        turned_away = PlainTextResponse("The app answers only its own pages.", 403)
        respond = self._app if _is_own(scope) else turned_away
        await respond(scope, receive, send_with_headers)


def _is_own(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):  # A site can make a name of its own point to this machine.
        return False
    if headers.get("origin") not in (None, f"http://{host}"):
        return False
    is_link_to_home = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    return is_link_to_home or headers.get("sec-fetch-site") in (None, "none", "same-origin")
