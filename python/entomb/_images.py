"""The calls on stored images."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from ._aliases import HostPath
from ._connection import Connection
from ._json import Document, get_bytes


@dataclass(frozen=True, kw_only=True)
class Image:
    """One that has just been stored."""

    name: str
    digest: str
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, document: Document) -> Self:
        return cls(name=document["name"], digest=document["digest"], warnings=tuple(document["warnings"]))


async def export_pieces(connection: Connection, params: Document, take: Callable[[bytes], object]) -> None:
    """`take` runs on the loop, so a slow disk slows the server's sending down, and fills no memory."""
    complaint: BaseException | None = None

    def listen(_: str, notice: Document) -> None:
        nonlocal complaint
        try:
            if not complaint:
                take(get_bytes(notice))
                return
        except Exception as error:
            complaint = error
        connection.tell("cancel", {"id": notice["id"], "as": params.get("as"), "guest": params.get("guest")})

    call = connection.start("export_image", params, listen)
    try:
        await asyncio.shield(call.ended)
    except asyncio.CancelledError as error:
        complaint = error
    if complaint:
        raise complaint
    await call.answer()


async def export_to_file(connection: Connection, params: Document, path: HostPath) -> None:
    """The file appears only once it is whole."""
    partial = f"{os.fspath(path)}.{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "xb") as file:
            await export_pieces(connection, params, file.write)
        os.replace(partial, path)
    finally:
        if os.path.lexists(partial):
            os.unlink(partial)
