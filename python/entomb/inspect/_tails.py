from dataclasses import replace

from .. import Chunk, Output, Result


class Tails:
    """Keeps the last `most` bytes of each stream, as Inspect does for a command under Docker."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}

    def take(self, chunk: Chunk) -> None:
        kept = self._kept[chunk.stream]
        kept += chunk.data
        del kept[: -self._most]

    def put_into(self, result: Result) -> Result:
        return replace(result, stdout=Output(bytes(self._kept["stdout"])), stderr=Output(bytes(self._kept["stderr"])))
