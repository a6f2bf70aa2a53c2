"""The Python values that may stand for a value in a request's JSON."""

import os
from collections.abc import AsyncIterable, Iterable
from datetime import timedelta

from ._result_types import Artifact

HostPath = str | os.PathLike[str]
Duration = float | str | timedelta
Size = int | str
StdinStream = AsyncIterable[bytes] | Iterable[bytes]
Stdin = str | bytes | os.PathLike[str] | Artifact | StdinStream
