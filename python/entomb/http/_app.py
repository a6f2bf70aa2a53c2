from collections.abc import Callable
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.types import ASGIApp

from .. import EntombError, Supervisor, SupervisorError
from . import _images, _jobs, _openapi, _run_code, _sandboxes
from ._attempt import Workshop
from ._gate import Gate
from ._replies import error_response
from ._tokens import Tokens


def make_app(
    supervisor: Supervisor,
    workshop: Workshop,
    tokens: Tokens | None,
    on_lost: Callable[[EntombError], None],
) -> ASGIApp:
    """`on_lost` hears of each call that fails because the supervisor is gone."""
    app = FastAPI(title="Entomb", version=version("entomb-sandbox"), redoc_url=None)
    app.state.workshop = workshop
    for routes in (_run_code, _jobs, _sandboxes, _images):
        app.include_router(routes.router)

    @app.exception_handler(EntombError)
    async def refuse(request: Request, error: EntombError) -> Response:
        if isinstance(error, SupervisorError):
            on_lost(error)
        return error_response(error)

    @app.exception_handler(RequestValidationError)
    async def refuse_parameter(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return error_response(EntombError("invalid_request", f"{first['loc'][-1]}: {first['msg']}"))

    description = app.openapi()
    description["components"]["schemas"] |= _openapi.schemas()
    # The gate checks tokens, so the routes know nothing of them.
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"token": []}]
    return Gate(app, supervisor, tokens)
