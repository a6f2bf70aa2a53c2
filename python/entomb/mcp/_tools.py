"""The tools. The model reads their docstrings. No argument of theirs becomes a field of the sandbox."""

from typing import Annotated

from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

from .._settings import Settings
from . import _files
from ._files import Encoding
from ._reports import report
from ._session import Session

_Path = Annotated[
    str, Field(min_length=1, max_length=4096, description="Absolute, from ~/, or from the folder where `run` starts.")
]
_Offset = Annotated[int, Field(ge=0, le=1 << 50)]

_RUN = 'exec 2>&1; if command -v bash >/dev/null; then exec bash -c "$1"; else exec /bin/sh -c "$1"; fi'


def make_server(session: Session, settings: Settings) -> MCPServer:
    server: MCPServer = MCPServer("entomb", instructions=_instructions(settings), log_level="WARNING")
    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)

    @server.tool(annotations=ToolAnnotations(open_world_hint=bool(settings.allow)), structured_output=False)
    async def run(command: str, timeout: Annotated[float, Field(gt=0, le=86400, description="Seconds.")] = 50) -> str:
        """Run a command in the sandbox with bash, or with sh if there is no bash, and get its output and exit code.

        Files and background processes last, but `cd` and variables do not. There is no terminal and no stdin. Long
        output loses its middle. Start a server or a long task with `COMMAND >/tmp/log 2>&1 &`, and read the log later.
        """
        return report(await session.run(_RUN, command, seconds=timeout), timeout)

    @server.tool(annotations=reads, structured_output=False)
    async def read_file(path: _Path, offset: _Offset = 0, encoding: Encoding = "utf-8") -> list[str]:
        """Read a file of the sandbox, from the byte at `offset`. If it is long, a note gives the next offset."""
        return await _files.read(session, path, offset, encoding)

    @server.tool(annotations=ToolAnnotations(idempotent_hint=True, open_world_hint=False), structured_output=False)
    async def write_file(
        path: _Path, content: Annotated[str, Field(max_length=1 << 23)], encoding: Encoding = "utf-8"
    ) -> str:
        """Make or overwrite a file in the sandbox, and make the folders above it."""
        return await _files.write(session, path, content, encoding)

    @server.tool(annotations=reads, structured_output=False)
    async def list_files(path: _Path = ".", offset: _Offset = 0) -> str:
        """List a folder of the sandbox as `ls -lA` does, skipping `offset` entries."""
        return await _files.list_folder(session, path, offset)

    return server


def _instructions(settings: Settings) -> str:
    network = f"It can reach only: {', '.join(settings.allow)}." if settings.allow else "It has no network."
    mounts = (
        f" These paths of the user's are there, read-only: {', '.join(settings.mounts)}." if settings.mounts else ""
    )
    return f"These tools work in one Linux sandbox, whose files are gone when this server stops. {network}{mounts}"
