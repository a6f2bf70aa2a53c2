"""Builds from Dockerfiles."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Self

from ._aliases import HostPath
from ._connection import Connection
from ._errors import EntombError
from ._images import Image
from ._json import Document, get_bytes, put_bytes

_KEPT_OUTPUT = 16 << 10


@dataclass(frozen=True, kw_only=True)
class BuildStep:
    """What a build says of one instruction. `number` and `count` are 0 while an image is pulled."""

    state: Literal["started", "waiting", "cached", "done", "failed"]
    number: int
    count: int
    line: int
    text: str
    seconds: float

    @classmethod
    def from_json(cls, document: Document) -> Self:
        members = {name: document[name] for name in ("state", "number", "count", "line", "text")}
        return cls(**members, seconds=document["time_ns"] / 1e9)


class BuildError(EntombError):
    """A step has failed.

    `output` is the end of what it printed. For a RUN, `shell` is the command that opens a shell just before it, once
    it is given the supervisor's `--state` or `--socket`.
    """

    step: BuildStep
    output: bytes = b""
    shell: str | None = None


def build_params(
    context: HostPath, file: HostPath | None, build_args: Mapping[str, str], secrets: Mapping[str, bytes | str]
) -> Document:
    return {
        "context": os.path.abspath(context),
        "file": None if file is None else os.path.abspath(file),
        "build_args": dict(build_args),
        "secrets": {
            name: put_bytes(data.encode() if isinstance(data, str) else data) for name, data in secrets.items()
        },
    }


async def build(
    connection: Connection,
    params: Document,
    on_step: Callable[[BuildStep], object] | None,
    on_output: Callable[[bytes], object] | None,
) -> Image:
    """An exception in a callback ends the build, and is raised."""
    output = bytearray()
    failure: Document = {}
    complaint: Exception | None = None

    def take(method: str, notice: Document) -> None:
        if method == "output":
            data = get_bytes(notice)
            output.extend(data)
            del output[:-_KEPT_OUTPUT]
            if on_output:
                on_output(data)
            return
        if notice["state"] == "started":
            output.clear()
        if notice["state"] == "failed":
            failure.update(notice)
        if on_step:
            on_step(BuildStep.from_json(notice))

    def listen(method: str, notice: Document) -> None:
        nonlocal complaint
        try:
            if not complaint:
                take(method, notice)
        except Exception as error:
            complaint = error
            connection.abandon(call)

    call = connection.start("build", params, listen)
    try:
        return Image.from_json(await call.answer())
    except EntombError as error:
        if not failure or type(error) is not EntombError:
            raise
        failed = BuildError(error.code, error.message)
        failed.step, failed.output = BuildStep.from_json(failure), bytes(output)
        failed.shell = failure["shell"] and f"entomb run {failure['shell']}"
        if output:
            failed.add_note(
                "".join(c if c.isprintable() or c == "\n" else "?" for c in output.decode(errors="replace"))
            )
        raise failed from None
    finally:
        connection.abandon(call)
        if complaint:
            raise complaint from None
