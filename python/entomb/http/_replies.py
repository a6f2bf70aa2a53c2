"""Errors and streams, as HTTP responses."""

from collections.abc import Awaitable, Callable

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from .. import EntombError, SupervisorError

_CODES = {
    401: ("unauthorized",),
    403: ("denied",),
    404: ("not_found",),
    408: ("too_slow",),
    409: ("key_conflict", "sandbox_closed"),
    410: ("expired",),
    413: ("too_large",),
    429: ("queue_full", "too_many_calls", "too_many_sandboxes", "trail_full"),
    500: ("system", "digest_mismatch"),
    503: ("draining", "state_failed"),
}
_STATUSES = {code: status for status, codes in _CODES.items() for code in codes}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
# A job chose these bytes, so no browser may show them as a page.
OPAQUE = {"X-Content-Type-Options": "nosniff", "Content-Disposition": "attachment"}

Write = Callable[[bytes], Awaitable[None]]


def error_response(error: EntombError) -> Response:
    status = 503 if isinstance(error, SupervisorError) else _STATUSES.get(error.code, 400)
    return JSONResponse({"error": {"code": error.code, "message": error.message}}, status, _HEADERS.get(status))


class Streamed(Response):
    """The body is what `produce` writes. Until its first write, it can still fail with an ordinary error."""

    def __init__(self, produce: Callable[[Write], Awaitable[None]], media_type: str) -> None:
        self._produce = produce
        self.media_type = media_type
        self.background = None
        self.init_headers(OPAQUE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def write(data: bytes, more: bool = True) -> None:
            nonlocal has_begun
            if not has_begun:
                has_begun = True
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send({"type": "http.response.body", "body": data, "more_body": more})

        await self._produce(write)
        await write(b"", more=False)
