"""Files, reached by commands. So a path means the same as in the `run` tool, and gives no more rights."""

import base64
import codecs
from typing import Literal

from mcp.server.mcpserver.exceptions import ToolError

from .. import Result
from ._reports import printable, report
from ._session import Session

Encoding = Literal["utf-8", "base64"]

_PAGE_BYTES = 24 << 10  # 32 KiB in base64.
_SECONDS = 30

_PRELUDE = """
fail() { printf '%s: %s\\n' "$path" "$1" >&2; exit 1; }
case $1 in
  "~" | "~/"*) path=$HOME${1#"~"} ;;
  /*) path=$1 ;;
  *) path=./$1 ;;
esac
"""
_ONLY_FILES = """
[ ! -d "$path" ] || fail "is a folder"
[ ! -e "$path" ] || [ -f "$path" ] || fail "is not a regular file"
"""
# A pipeline has only its last program's status. Whatever the others complain of is on stderr.
_READ = _ONLY_FILES + 'tail -c "+$2" "$path" | head -c "$3"'
# A full workspace must leave the old file whole. So the file first gets all the room that it needs, by being written
# over with its own bytes and then zeros. Renaming a new file instead would lose its owner, its mode and its links.
_REPLACE = """
cut_to() { dd if=/dev/null of="$path" bs=1 seek="$1" 2>/dev/null; }
mkdir -p "${path%/*}/" || exit
if [ ! -e "$path" ]; then
  cat >"$path" || { if [ -L "$path" ]; then : >"$path"; else rm -f "$path"; fi; exit 1; }
  exit
fi
command -v dd >/dev/null || fail "cannot be replaced, since the image has no dd"
old_size=$(wc -c <"$path") || exit
cat "$path" /dev/zero | head -c "$2" 1<>"$path" || { cut_to "$old_size"; fail "is as it was"; }
cat 1<>"$path" && cut_to "$2"
"""
_WRITE = _ONLY_FILES + _REPLACE
_LIST = """
[ -d "$path" ] || fail "no such folder"
LC_ALL=C.UTF-8 QUOTING_STYLE=c-maybe ls -lA "$path/" | tail -n "+$2" | head -c "$3"
"""


async def read(session: Session, path: str, offset: int, encoding: Encoding) -> list[str]:
    """A page, and if the file goes on, a note that says where."""
    data, has_more = await _page(session, _READ, path, offset + 1)
    if encoding == "base64":
        text, size = base64.b64encode(data).decode(), len(data)
    else:
        text = _decode(data, offset, has_more)
        size = len(text.encode())
    if has_more:
        return [text, f"[the file goes on; read it with offset={offset + size}]"]
    return [text or f"[the file has no bytes from offset {offset} on]"]


async def write(session: Session, path: str, content: str, encoding: Encoding) -> str:
    try:
        data = base64.b64decode("".join(content.split()), validate=True) if encoding == "base64" else content.encode()
    except ValueError as error:
        raise ToolError(f"content is not {encoding}: {error}") from None
    result = await session.run(_PRELUDE + _WRITE, path, str(len(data)), seconds=_SECONDS, stdin=data)
    if not result.ok:
        raise _failure(result)
    return f"wrote {len(data)} bytes"


async def list_folder(session: Session, path: str, offset: int) -> str:
    data, has_more = await _page(session, _LIST, path, offset + 2)  # The first line is the total.
    if not has_more:
        return printable(data) or "[no entries]"
    lines = data.split(b"\n")[:-1] or [data]
    return printable(b"\n".join(lines)) + f"\n[the list goes on; read it with offset={offset + len(lines)}]"


async def _page(session: Session, script: str, path: str, start: int) -> tuple[bytes, bool]:
    """Its bytes, and whether more follow. A low `output` limit makes the page shorter."""
    result = await session.run(_PRELUDE + script, path, str(start), str(_PAGE_BYTES + 1), seconds=_SECONDS)
    output = result.stdout
    data = output.data[: output.head] if output.dropped else output.data
    has_more = output.dropped > 0 or len(data) > _PAGE_BYTES
    if not has_more and (result.stderr.data or not result.ok):
        raise _failure(result)
    return data[:_PAGE_BYTES], has_more


def _decode(data: bytes, offset: int, has_more: bool) -> str:
    """A character that the page's end cuts in two is left for the next page."""
    try:
        if b"\0" not in data:
            return codecs.getincrementaldecoder("utf-8")().decode(data, final=not has_more)
        position = data.index(b"\0")
    except UnicodeDecodeError as error:
        position = error.start
    raise ToolError(f'byte {offset + position} is not UTF-8 text; pass encoding="base64", or use the `run` tool')


def _failure(result: Result) -> ToolError:
    return ToolError(printable(result.stderr.data).strip() or report(result, _SECONDS))
