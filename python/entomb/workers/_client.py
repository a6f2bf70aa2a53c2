import secrets
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self, Unpack

from .._aliases import HostPath
from .._errors import EntombError
from .._files import off_loop, verified, write_files_off_loop
from .._fork import Owner
from .._job import Job, as_job, result_of
from .._request import as_document
from .._request_types import Fields, RequestLike
from .._result import Result
from .._result_types import Artifact
from ._claims import Claims, Record
from ._database import open_queue


class Workers:
    """Submits jobs to the workers of one queue, within `async with`. Its methods work as a Supervisor's do.

    A job is named by its principal and its key, and outlives this client.
    """

    def __init__(self, url: str, *, queue: str = "entomb") -> None:
        self._url = url
        self._queue = queue
        self._stack = AsyncExitStack()
        self._opened: Claims | None = None
        self._owner = Owner()

    async def __aenter__(self) -> Self:
        self._owner = Owner()
        self._opened = Claims(await self._stack.enter_async_context(open_queue(self._url, self._queue)))
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._opened = None
        await self._stack.aclose()

    async def launch(self, request: RequestLike = (), /, *, detach: bool = True, **fields: Unpack[Fields]) -> Job:
        """Queues a job, or finds the one that has its key. Without a key it gets a random one."""
        if not detach:
            raise ValueError("a job in a queue is always detached")
        document = as_document(request, fields)
        return _job_of(await self._claims.submit(document | {"key": document.get("key") or secrets.token_hex(10)}))

    async def observe(self, job: Job | Result) -> Job:
        return _job_of(await self._claims.review(await self._find(job)))

    async def wait(self, job: Job | Result) -> Result:
        """Cancelling this leaves the job running."""
        return await self._claims.wait(await self._find(job))

    async def cancel(self, job: Job | Result) -> Result:
        """Returns once the job is settled: `cancelled` if its whole tree is proved dead, `lost` if nobody can say."""
        record = await self._find(job)
        await self._claims.cancel(record)
        return await self._claims.wait(record)

    async def read(self, artifact: Artifact) -> bytes:
        return await off_loop(lambda read: b"".join(verified(artifact, read)), self._claims.get_piece)

    async def adopt(self, job: Job | Result, to: HostPath, *, overwrite: bool = False) -> list[Path]:
        record = await self._find(job)
        artifacts = result_of(_job_of(record)).artifacts
        paths = await write_files_off_loop(artifacts, self._claims.get_piece, to, overwrite)
        await self._claims.mark_files(record, "adopted")
        return paths

    async def discard(self, job: Job | Result) -> None:
        record = await self._find(job)
        if result_of(_job_of(record)).artifacts:
            await self._claims.mark_files(record, "discarded")

    @property
    def _claims(self) -> Claims:
        self._owner.require("the Workers")
        if self._opened is None:
            raise EntombError("closed", "the Workers is not open; use it within `async with`")
        return self._opened

    async def _find(self, job: Job | Result) -> Record:
        job = as_job(job)
        if not job.key:
            raise ValueError("a job in a queue is named by its key: Job(key=..., principal=...)")
        return await self._claims.find(job.principal, job.key)


def _job_of(record: Record) -> Job:
    return Job(record.result.id if record.result else None, record.key, record.principal, record.state, record.result)
