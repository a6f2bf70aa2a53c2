"""The one-liner."""

from contextlib import closing
from typing import Unpack

from ._aliases import HostPath
from ._errors import EntombError
from ._following import OnOutput
from ._loop_thread import LoopThread
from ._request import split_stream
from ._request_types import Fields, RequestLike
from ._result import Result, in_state
from ._supervisor import Supervisor


def run(
    request: RequestLike = (),
    /,
    *,
    on_output: OnOutput | None = None,
    adopt_to: HostPath | None = None,
    overwrite: bool = False,
    state: HostPath | None = None,
    **fields: Unpack[Fields],
) -> Result:
    """Runs one job under a supervisor of its own, and blocks until it has ended.

    Any thread may call this, even from inside an event loop. `on_output` is called on another thread. `adopt_to` adopts
    the collected files at once; otherwise they stay in the quarantine of `state`.
    """

    async def run_alone() -> Result:
        supervisor = Supervisor(concurrency=1, state=state)
        # Taking a range of ids costs more than a short job.
        if split_stream(request, fields)[0].keys().isdisjoint(("image", "user", "caches", "partner")):
            supervisor._flags.append("--single-id")
        async with supervisor:
            result = await supervisor.run(request, on_output=on_output, **fields)
            return await adopt_at_once(supervisor, result, adopt_to, overwrite)

    with closing(LoopThread()) as thread:
        return thread.complete(run_alone())


async def adopt_at_once(supervisor: Supervisor, result: Result, to: HostPath | None, overwrite: bool) -> Result:
    if to is None:
        return result
    try:
        await supervisor.adopt(result, to, overwrite=overwrite)
    except EntombError as error:
        error.add_note(f"The files of the job {result.id} are still in quarantine.")
        raise
    return in_state(result, "adopted")
