"""The part of the host that a compose file may name."""

import os
from dataclasses import dataclass
from pathlib import Path

from ._service import ComposeError, refusal

_MOST_BYTES = 1 << 20


class OutsideError(ComposeError):
    """A path leads out of the `root`."""


@dataclass(frozen=True)
class Folder:
    start: Path
    root: Path

    def find(self, key: str, path: str | Path) -> Path:
        """With its links followed."""
        found = Path(os.path.realpath(self.start / path))
        if str(path).startswith("~") or not found.is_relative_to(os.path.realpath(self.root)):
            raise OutsideError(*refusal(f"{key}: {str(path)!r} lies outside {self.root}").args)
        return found


def read_text(file: Path) -> str:
    if not file.is_file():  # Reading a FIFO might never end.
        raise refusal(f"{file} is {'not a regular file' if os.path.lexists(file) else 'missing'}")
    try:
        with file.open("rb") as opened:
            data = opened.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise refusal(f"{file} is over 1 MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise refusal(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise refusal(f"{file} is not UTF-8; save it as that") from None
