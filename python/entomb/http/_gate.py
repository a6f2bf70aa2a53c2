"""What every request passes first: who is calling, whether there is room, and whether they are still there."""

import asyncio
import re
from collections import defaultdict

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .. import EntombError, Supervisor
from ._caller import Caller, Share
from ._replies import error_response
from ._tokens import Tokens

MOST_FILE_BYTES = 64 << 20
_MOST_JSON_BYTES = 16 << 20
_BODY_SECONDS = 300
_SLICE_BYTES = 256 << 10
_PUBLIC_PATHS = ("/docs", "/openapi.json")
_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)


class Gate:
    def __init__(self, app: ASGIApp, supervisor: Supervisor, tokens: Tokens | None) -> None:
        self._app = app
        self._supervisor = supervisor
        self._tokens = tokens
        self._shares: defaultdict[str, Share] = defaultdict(Share)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in _PUBLIC_PATHS:
            return await self._app(scope, receive, send)
        caller = None
        try:
            principal = self._identify(dict(scope["headers"]))
            caller = scope["caller"] = Caller(self._supervisor, principal, self._shares[principal])
            body = await _read_body(scope, receive, caller)
        except EntombError as refusal:
            await error_response(refusal)(scope, receive, send)
        else:
            if body is not None:
                await self._serve_until_hang_up(scope, body, receive, send)
        finally:
            if caller:
                caller.release()
        return None

    def _identify(self, headers: dict[bytes, bytes]) -> str:
        authorization = headers.get(b"authorization", b"")
        # A browser adds a password that it remembers to any page's request, but never a bearer token.
        is_from_page = b"origin" in headers or b"sec-fetch-site" in headers
        if is_from_page and not (self._tokens and authorization.lower().startswith(b"bearer ")):
            raise EntombError("denied", "a request from a web page needs a bearer token")
        if self._tokens is None:
            # A page can have its own host name resolve to the loopback.
            if not _LOOPBACK_HOST.fullmatch(headers.get(b"host", b"")):
                raise EntombError("denied", "without tokens, Host must be localhost or a loopback address")
            return ""
        if principal := self._tokens.principal_of(authorization):
            return principal
        raise EntombError("unauthorized", "send a known token, as Authorization: Bearer TOKEN")

    async def _serve_until_hang_up(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        unread: asyncio.Queue[Message] = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": body})
        serving = asyncio.ensure_future(self._app(scope, unread.get, _in_slices(send)))
        # With the body read, the next message comes when the caller has left, or when the response is complete.
        leaving = asyncio.ensure_future(receive())
        leaving.add_done_callback(lambda _: serving.cancel())
        try:
            await asyncio.wait([serving])
        finally:
            leaving.cancel()
        if not serving.cancelled():
            serving.result()


def _in_slices(send: Send) -> Send:
    """The server buffers whatever it is sent at once. In slices, a large response lasts until it has been read."""

    async def send_slices(message: Message) -> None:
        body = message.get("body", b"")
        for start in range(0, len(body) - _SLICE_BYTES, _SLICE_BYTES):
            await send({**message, "body": body[start : start + _SLICE_BYTES], "more_body": True})
        last_start = max(len(body) - 1, 0) // _SLICE_BYTES * _SLICE_BYTES
        await send({**message, "body": body[last_start:]} if last_start else message)

    return send_slices


async def _read_body(scope: Scope, receive: Receive, caller: Caller) -> bytes | None:
    """None if the caller hangs up."""
    most = MOST_FILE_BYTES if scope["method"] == "PUT" else _MOST_JSON_BYTES
    declared = int(dict(scope["headers"]).get(b"content-length", 0))
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while max(declared, len(body)) <= most:
                message = await receive()
                if message["type"] != "http.request":
                    return None
                caller.hold(len(message["body"]))
                body += message["body"]
                if not message["more_body"] and len(body) <= most:
                    return bytes(body)
    except TimeoutError:
        raise EntombError("too_slow", f"the body did not arrive within {_BODY_SECONDS} seconds") from None
    raise EntombError("too_large", f"the body is longer than {most >> 20} MiB")
