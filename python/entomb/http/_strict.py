"""Takes a request's URL and body exactly, where the framework would drop or change a part in silence."""

from urllib.parse import unquote_to_bytes

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request

from .. import EntombError


class _AnyPath(PathConvertor):
    regex = r"[\s\S]*"  # The usual one stops at a newline.


register_url_convertor("any_path", _AnyPath())


def exact_path(request: Request) -> bytes:
    """What follows /KIND/ID/PART/. The route's own parameter has U+FFFD for each byte that is not UTF-8."""
    return unquote_to_bytes(request.scope["raw_path"]).split(b"/", 4)[4]


async def refuse_unknown(request: Request) -> None:
    """A dependency of each route. The supervisor checks the fields of a body that the route takes."""
    route = request.scope["route"]
    known = [parameter.alias for parameter in route.dependant.query_params]
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise EntombError("invalid_request", f"unknown query parameter {name!r}; this route takes {takes}")
        if len(request.query_params.getlist(name)) > 1:
            raise EntombError("invalid_request", f"the query parameter {name!r} is given twice")
    takes_body = "requestBody" in (route.openapi_extra or {})
    if not takes_body and (await request.body()).strip() not in (b"", b"{}"):
        raise EntombError("invalid_request", "this route takes no body")
